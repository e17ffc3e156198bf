package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/planner"
)

const (
	// How long a request's plan waits for fresh readings: briefly if it does no harm, and
	// longer if it would evict or refuse.
	quickLook   = 50 * time.Millisecond
	carefulLook = 2 * time.Second

	// retryPause is the wait before a load that nobody waits for is planned again.
	retryPause = time.Second
	// lineDepth bounds the work of one step. Those further back in line wait for a later one.
	lineDepth = 64
)

// decide plans the intents in order. A plan that must wait keeps its claim on the
// snapshot, so that those behind it get only what it does not need, and none starves.
func (s *Scheduler) decide(intents []*intent, now time.Time) {
	slices.SortFunc(intents, func(a, b *intent) int {
		return cmp.Or(
			cmp.Compare(when(b.urgent, 1), when(a.urgent, 1)),
			a.model.wantedSince.Compare(b.model.wantedSince),
			strings.Compare(a.model.name, b.model.name))
	})
	var snap *planner.Snapshot
	var waiting []api.Plan
	var stale string // the server that the last plan has changed
	for _, in := range intents {
		if len(waiting) == lineDepth {
			return
		}
		if in.model.changing() || in.replica != nil && !in.replica.settled(now) {
			continue // an earlier plan has taken it in hand
		}
		if err := s.problem(in.model, now); err != nil {
			s.decline(in, err, now)
			continue
		}
		if snap == nil {
			snap = new(s.snapshot(now))
		} else {
			s.refresh(snap, stale, waiting)
		}
		plan := s.plan(*snap, in)
		switch {
		case !s.follow(in, &plan, now):
			waiting, stale = append(waiting, plan), ""
			snap.Apply(plan)
		case in.replica != nil:
			stale = in.replica.link.server.Name
		default:
			stale = plan.Server
		}
	}
}

// refresh brings one server's part of a snapshot up to date, with the claims of the plans that wait for it.
func (s *Scheduler) refresh(snap *planner.Snapshot, server string, waiting []api.Plan) {
	if server == "" {
		return
	}
	for i, d := range snap.Devices {
		if d.Server == server {
			snap.Devices[i] = s.deviceView(s.devices[d.ID], snap.Now)
		}
	}
	for _, plan := range waiting {
		if plan.Server == server {
			snap.Apply(plan)
		}
	}
}

// follow acts on a plan, and reports false if it has to wait.
func (s *Scheduler) follow(in *intent, plan *api.Plan, now time.Time) bool {
	m := in.model
	switch {
	case in.urgent && !s.informed(in, plan, now), plan.Outcome == api.Place && !in.free && !s.grounded(in, plan):
		plan.Outcome = api.Wait
		return false
	case plan.Outcome == api.Wait:
		if in.urgent {
			m.lastPlan = plan
		}
		return false
	case plan.Outcome == api.Place:
		s.commit(in, plan, now)
	case in.replica != nil && s.fitsInstead(in, plan, now):
		s.replace(in, now)
	default:
		err := s.refusal(m, plan)
		if in.replica != nil && err.Code == api.CodeTooLarge {
			m.failure.cause, m.failure.rejected = err, true
		}
		if in.urgent || (in.budget == nil || in.replica != nil) && (m.lastPlan == nil || m.lastPlan.Outcome != plan.Outcome) {
			m.lastPlan = plan
			s.events.Add(api.Event{Kind: api.EventFailure, Model: m.name, Bytes: plan.NeededBytes, Message: err.Message, Plan: plan})
		}
		s.decline(in, err, now)
	}
	return true
}

// grounded reports whether a plan loads just the parts that its server lacks. The snapshot
// may have shown parts that a waiting plan has yet to load, or lacked some that it has yet to evict.
func (s *Scheduler) grounded(in *intent, plan *api.Plan) bool {
	l := s.devices[plan.Device].server.link
	return !slices.ContainsFunc(s.needed(in.model), func(part *model) bool {
		return (l.replicas[part] != nil) == slices.ContainsFunc(plan.Load, func(p api.Placement) bool { return p.Model == part.name })
	})
}

func (s *Scheduler) decline(in *intent, err *api.Error, now time.Time) {
	m := in.model
	m.retryAt = now.Add(retryPause)
	if in.urgent {
		m.refuse(err)
	}
	if in.otherwise != nil {
		in.otherwise()
		s.wake.send()
	}
}

// fitsInstead reports whether a model's new files would find room once the replica of the old ones
// had left. If not, the old ones serve on, and plan becomes the reason.
func (s *Scheduler) fitsInstead(in *intent, plan *api.Plan, now time.Time) bool {
	m, r := in.model, in.replica
	if r.revision == m.revision() {
		return true
	}
	snap := s.snapshot(now)
	for i, d := range snap.Devices {
		if sh := r.shareOn(s.devices[d.ID]); sh != nil {
			snap.Devices[i].Room += sh.bytes
		}
	}
	anywhere := &intent{model: m, replica: r, keep: slices.Collect(maps.Values(s.devices))}
	instead := planner.Place(snap, s.request(anywhere, now))
	if instead.Outcome == api.Place || instead.Outcome == api.Wait {
		return true
	}
	*plan, plan.Reason = instead, in.why
	return false
}

// replace renews a replica that there is no room to renew in place: it leaves, and a new one
// loads. Requests wait meanwhile.
func (s *Scheduler) replace(in *intent, now time.Time) {
	if !in.replica.removable(now) {
		in.model.retryAt = now.Add(retryPause)
		return
	}
	for _, r := range append(in.replica.users(), in.replica) {
		r.model.missedUntil = now.Add(r.model.policy.Timeouts.ColdWait)
	}
	s.retire([]*replica{in.replica}, in.why+", and there is no room for two copies")
}

// informed reports whether a plan rests on readings from after its request came, or has waited long enough for them.
func (s *Scheduler) informed(in *intent, plan *api.Plan, now time.Time) bool {
	asked := in.model.wantedSince
	// A copy that a load has replaced gets as long to leave as a victim would.
	if plan.Outcome == api.NoRoom && now.Sub(asked) < in.model.policy.Timeouts.Drain &&
		slices.ContainsFunc(s.servers, func(srv *server) bool { return srv.link != nil && srv.link.doubled(now) }) {
		return false
	}
	for _, srv := range s.servers {
		if srv.link != nil {
			asked = latest(asked, srv.link.freedAt) // an older reading may still show that memory in use
		}
	}
	harmless := plan.Outcome == api.Place && len(plan.Evict) == 0 && in.model.order == nil
	if waited := now.Sub(asked); waited >= carefulLook || harmless && waited >= quickLook {
		return true
	}
	for _, srv := range s.servers {
		if (srv.Local || srv.Name == plan.Server) && srv.readAt.Before(asked) && srv.readable(now) {
			srv.askForReading(asked)
			return false
		}
		switch l := srv.link; {
		case plan.Outcome != api.NoRoom && plan.Outcome != api.NoDevice || l == nil:
		case plan.Outcome == api.NoRoom && l.restless(now):
			return false // memory that is on its way back looks like another process's
		case srv.OwnRepository && l.listedAt.Before(asked):
			if now.Sub(l.listedAt) >= lookAgain {
				l.relist.send()
			}
			return false // others may have emptied it, or given it the model
		}
	}
	return true
}
