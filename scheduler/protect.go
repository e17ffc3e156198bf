package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/planner"
	"github.com/berth-gateway/berth/internal/units"
)

// reliefPause keeps requests that are too large from emptying a device.
const reliefPause = 5 * time.Second

// protect acts on a server's memory before Triton fails for lack of it. waiting says that some request waits for a load.
func (s *Scheduler) protect(srv *server, waiting bool, now time.Time) {
	l := srv.link
	if l == nil || !l.explicit || srv.health != api.Healthy {
		return
	}
	// A restart would lose the last copy that works, so it waits for files that may load.
	l.hung = l.hung || slices.ContainsFunc(l.wedged, func(r *replica) bool { return !r.model.irreplaceable() })
	if why := s.restartReason(l); why != nil && now.After(l.restartAt) {
		srv.health, srv.trouble = api.Restarting, why
		s.spawn(func() { s.restart(l, why) })
		return
	}
	for _, d := range srv.devices {
		if !d.current() || !d.quiet() || d.leaving() > 0 {
			continue
		}
		if short := d.reserve - d.usage.Free; short <= 0 {
			d.hadReserve = true
		} else if d.hadReserve && !l.restless(now) {
			s.relieve(d, short, nil, fmt.Sprintf("%s has only %s free, and its reserve is %s",
				d.ID, units.Bytes(max(d.usage.Free, 0)), units.Bytes(d.reserve)), now)
		}
	}
	if _, short := s.hostShort(srv); short && waiting && !l.emptying() {
		s.relieveHost(l, now)
	}
}

// relieve evicts idle replicas, other than spared and its parts, until the bytes wanted are free.
func (s *Scheduler) relieve(d *device, wanted int64, spared *replica, why string, now time.Time) {
	view := s.deviceView(d, now)
	for i, r := range view.Replicas {
		view.Replicas[i].NotBefore = time.Time{}
		if spared != nil && (r.Model == spared.model.name || slices.Contains(spared.needs, s.models[r.Model])) {
			view.Replicas[i].Held = true
		}
	}
	var victims []*replica
	for _, e := range planner.Relieve(view, wanted, now) {
		if r := d.server.link.replicas[s.models[e.Model]]; r.removable(now) {
			victims = append(victims, r)
		}
	}
	if len(victims) > 0 {
		d.relievedAt = now
		s.retire(victims, why)
	}
}

// relieveHost evicts the idle replica that is least worth keeping. Even a model on a GPU holds host RAM.
func (s *Scheduler) relieveHost(l *link, now time.Time) {
	var idle []*replica
	for _, r := range l.replicas {
		if r.removable(now) && r.route.Idle() && !r.held() && len(r.users()) == 0 {
			idle = append(idle, r)
		}
	}
	if len(idle) == 0 {
		return
	}
	victim := slices.MinFunc(idle, func(a, b *replica) int {
		return cmp.Or(cmp.Compare(a.model.policy.Priority, b.model.policy.Priority), cmp.Compare(s.worth(a.model, now), s.worth(b.model, now)))
	})
	s.retire([]*replica{victim}, "its host is nearly out of RAM")
}
