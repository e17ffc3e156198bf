package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/units"
)

// A restart that requests have outlasted is tried again after restartPause. A server that
// hangs is restarted all the same after maxRestartTries.
const (
	restartPause    = 30 * time.Second
	maxRestartTries = 3
)

// strand notes a load or unload that has passed its deadline. Triton cannot abort
// either, so what it has taken stays booked. lost says that the replica does not serve.
func (s *Scheduler) strand(r *replica, lost bool) {
	if !lost {
		if !r.gone && !slices.Contains(r.link.wedged, r) {
			r.link.wedged = append(r.link.wedged, r)
		}
		return
	}
	r.link.hung = true
	r.stuck, r.claimed, r.state = true, false, api.ReplicaUnloading
	for _, sh := range r.shares {
		sh.bytes, sh.reserved, sh.started, sh.pending = sh.bytes+sh.reserved, 0, false, false
	}
}

// restartReason is why only a restart will mend a managed server, or nil.
func (s *Scheduler) restartReason(l *link) error {
	if !l.server.Managed {
		return nil
	}
	if l.hung {
		return errors.New("it is restarted to end a load or unload that hangs")
	}
	for _, d := range l.server.devices {
		if limit := cmp.Or(s.tuning.LeakLimit, d.total/10); d.leaked > limit {
			return fmt.Errorf("it is restarted since it has leaked %s, and scheduler.leak_limit is %s", units.Bytes(d.leaked), units.Bytes(limit))
		}
	}
	return nil
}

// restart drains a managed server and ends its run, upon which it is started again.
func (s *Scheduler) restart(l *link, why error) {
	s.await(l.ctx, func() bool {
		return !l.emptying() && !slices.ContainsFunc(l.turns, func(t *turn) bool { return !t.overdue(time.Now()) })
	})
	var serving []*replica
	for _, r := range l.replicas {
		if r.staying() {
			serving = append(serving, r)
		}
	}
	l.restarts++
	if s.drain(l, serving) || l.hung && l.restarts >= maxRestartTries {
		s.lose(l, why)
	} else if l.ctx.Err() == nil {
		reopen(serving)
		l.server.health, l.server.trouble, l.restartAt = api.Healthy, nil, time.Now().Add(restartPause)
	}
}
