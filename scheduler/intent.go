package scheduler

import (
	"math"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
)

// intent is a load that a model needs next. It is worked out afresh at each step of
// the loop, so no event can be missed or handled twice.
type intent struct {
	model *model
	why   string
	// urgent marks one that somebody waits for. Those are planned first, in order of arrival.
	urgent bool
	budget *float64 // see planner.Request

	server *server // if set, the only one that will do
	device *device // likewise

	// replica, if set, is to be loaded anew on the devices in keep.
	replica *replica
	keep    []*device
	free    bool // that takes no more memory, and so needs no plan

	otherwise func() // what to do if there is no room, or the model cannot load
}

// idleOnly is a budget that evicts any idle replica, and no busy one.
var idleOnly = math.Inf(1)

// tend removes what a model no longer needs, and returns the load that it needs next, if any.
func (s *Scheduler) tend(m *model, now time.Time) *intent {
	if lasted(m.failure.shortage.at, shortageMemory, now) {
		m.failure.shortage = shortage{}
	}
	switch {
	case m.changing():
		return nil
	case !s.exists(m):
		s.retireAll(m, "its files have left the repository", now)
		if len(m.replicas) == 0 && !m.calling {
			s.delist(m)
		}
		return nil
	case m.settings.Off:
		s.retireAll(m, "it was unloaded by a call", now)
		return nil
	case m.order != nil && m.order.err != nil:
		return nil
	}
	if in, acted := s.trim(m, now); acted {
		return in
	}
	in := s.intend(m, now)
	switch {
	case in == nil:
		if m.order != nil && s.partsSettled(m) {
			m.order.done = true
		}
	case m.order != nil:
		in.urgent = true
	case !in.urgent && now.Before(m.retryAt):
		return nil
	}
	return in
}

func (s *Scheduler) intend(m *model, now time.Time) *intent {
	if len(m.replicas) == 0 && m.floor() == 0 && !m.wanted(now) && now.After(m.missedUntil) {
		return nil
	}
	placed, home := m.placed(), s.home(m)
	atHome := slices.ContainsFunc(placed, func(sh *share) bool { return sh.device == home })
	switch {
	case !m.serving() && m.wanted(now):
		return &intent{model: m, why: "it was asked for", urgent: true, device: home}
	case m.order != nil && home != nil && !atHome:
		return &intent{model: m, why: "it was asked for on this device", device: home}
	}
	if in := s.renewal(m, now); in != nil {
		return in
	}

	in := &intent{model: m, budget: new(s.worth(m, now) / float64(len(placed)+1))}
	if i := slices.IndexFunc(m.replicas, (*replica).displaced); i >= 0 && m.replicas[i].staying() && len(placed) < max(m.floor(), 1) {
		return s.move(in, m.replicas[i])
	}
	switch {
	case len(placed) < m.floor():
		in.why, in.budget = "it is below its least number of replicas", nil
		if !atHome {
			in.device = home
		}
	case len(placed) == 0 && now.Before(m.missedUntil):
		in.why = "it lost a replica that was in use"
		in.otherwise = func() { m.missedUntil = time.Time{} }
	case len(placed) < m.policy.MaxReplicas && m.order == nil && lasted(m.traffic.queuedSince, s.tuning.ScaleUpAfter, now):
		in.why = "its requests are queueing"
	default:
		return nil
	}
	return in
}

// move completes an intent to find a place for a replica whose device is being drained.
func (s *Scheduler) move(in *intent, r *replica) *intent {
	m, users := in.model, r.users()
	if slices.ContainsFunc(users, (*replica).displaced) {
		return nil // they move first, and take their parts along
	}
	in.why, in.otherwise = "its old device is being drained", func() { m.stranded = true }
	if len(users) > 0 {
		in.server = r.link.server
	}
	if len(users) > 0 || m.floor() > 0 {
		in.budget = &idleOnly
	}
	return in
}

// home is the device that an admin has asked for, or nil.
func (s *Scheduler) home(m *model) *device {
	if m.order != nil && m.order.device != nil {
		return m.order.device
	}
	if d := s.devices[m.settings.Device]; d != nil && m.policy.Pinned && !d.draining && d.server.health != api.Down {
		return d
	}
	return nil
}

// renewal is the intent to load a replica anew, if one is out of date.
func (s *Scheduler) renewal(m *model, now time.Time) *intent {
	for _, r := range m.replicas {
		if !r.settled(now) || r.displaced() || !r.link.explicit {
			continue
		}
		in := &intent{model: m, replica: r, keep: r.devices(), budget: &idleOnly}
		switch {
		case r.revision != m.revision() && !m.failure.rejected:
			in.why = "its files have changed"
		case r.revision == m.revision() && !s.linkParts(r):
			in.why = "a model that it needs is missing"
		case r.reread:
			in.why, in.free = "a load call asked for it", true
		default:
			continue
		}
		return in
	}
	return nil
}
