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
	// lineDepth bounds the work of one turn. Those further back in line wait for a later one.
	lineDepth = 64
	// keptCandidates bounds a plan's record in a large fleet.
	keptCandidates = 64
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
			for _, plan := range waiting {
				snap.Apply(plan)
			}
		}
		if plan := s.plan(*snap, in); s.follow(in, &plan, now) {
			snap = nil
		} else {
			waiting = append(waiting, plan)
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
	parts, _ := s.parts(in.model)
	return !slices.ContainsFunc(parts[:len(parts)-1], func(part *model) bool {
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
	harmless := plan.Outcome == api.Place && len(plan.Evict) == 0 && in.model.order == nil
	if waited := now.Sub(asked); waited >= carefulLook || harmless && waited >= quickLook {
		return true
	}
	for _, srv := range s.servers {
		if (srv.Local || srv.Name == plan.Server) && srv.readAt.Before(asked) && srv.readable(now) {
			srv.askForReading(asked)
			return false
		}
		// Memory that is on its way back looks like another process's.
		if plan.Outcome == api.NoRoom && srv.link != nil && srv.link.restless(now) {
			return false
		}
	}
	return true
}

// plan asks the planner, and leaves all as it is.
func (s *Scheduler) plan(snap planner.Snapshot, in *intent) api.Plan {
	var plan api.Plan
	if in.replica != nil {
		plan = s.planRenewal(snap, in)
	} else {
		plan = s.planReplica(snap, in)
	}
	if len(plan.Devices) > keptCandidates {
		kept := slices.Clone(plan.Devices[:keptCandidates])
		if i := slices.IndexFunc(plan.Devices, func(c api.Candidate) bool { return c.Chosen }); i >= keptCandidates {
			kept[keptCandidates-1] = plan.Devices[i]
		}
		plan.Devices = kept
	}
	plan.Reason = in.why
	return plan
}

func (s *Scheduler) planReplica(snap planner.Snapshot, in *intent) api.Plan {
	m, req := in.model, s.request(in, snap.Now)
	plan := planner.Place(snap, req)

	// The last failure may have been the server's fault.
	if failed := m.failure.server; failed != nil && failed.Name == plan.Server {
		elsewhere := req
		elsewhere.Vetoes = maps.Clone(req.Vetoes)
		for _, d := range failed.devices {
			elsewhere.Vetoes[d.ID] = lasting("its last load failed on this server")
		}
		if other := planner.Place(snap, elsewhere); other.Outcome == api.Place && len(other.Evict) <= len(plan.Evict) {
			plan = other
		}
	}
	if plan.Device == "" {
		if in.device != nil && m.order == nil {
			in.device = nil // a pinned model's own device is only its first choice
			return s.planReplica(snap, in)
		}
		return plan
	}
	if lands := s.landing(m, s.devices[plan.Device].server); len(lands) > 1 {
		anywhere := *in
		anywhere.device = nil
		first := slices.Index(lands, plan.Device)
		lands[0], lands[first] = lands[first], lands[0]
		return planner.PlaceOnAll(snap, s.request(&anywhere, snap.Now), lands)
	}
	return plan
}

// landing lists the devices that a load on srv will take, if that cannot be steered.
func (s *Scheduler) landing(m *model, srv *server) (ids []string) {
	if !m.opaque() {
		return slices.Clone(m.history.Lands[srv.Name])
	}
	for _, d := range srv.devices {
		if !d.draining {
			ids = append(ids, d.ID)
		}
	}
	return ids
}

// planRenewal makes room for a second copy beside a replica, which Triton then swaps in
// with no request failing. Failing that, it tries another server.
func (s *Scheduler) planRenewal(snap planner.Snapshot, in *intent) api.Plan {
	m, r := in.model, in.replica
	if in.free {
		return api.Plan{
			Model: m.name, Time: snap.Now, Outcome: api.Place, Device: in.keep[0].ID, Server: r.link.server.Name,
			Summary: "load it anew on " + deviceIDs(in.keep), Load: []api.Placement{}, Evict: []api.Eviction{}, Devices: []api.Candidate{},
		}
	}
	plan := api.Plan{Outcome: api.NoRoom}
	// Triton takes uploaded files only for a name that is not loaded.
	if !r.uploaded && !m.uploaded() {
		plan = planner.PlaceOnAll(snap, s.request(in, snap.Now), strings.Split(deviceIDs(in.keep), ","))
	}
	if plan.Outcome == api.Place || plan.Outcome == api.Wait || r.revision == m.revision() || len(r.users()) > 0 || s.home(m) != nil {
		return plan
	}
	elsewhere := &intent{model: m, why: in.why, urgent: in.urgent, budget: in.budget}
	if other := s.planReplica(snap, elsewhere); other.Outcome == api.Place && len(m.placed()) <= m.ceiling() {
		r.inherited = false // so that it leaves once the new one serves
		*in = *elsewhere
		return other
	}
	return plan
}
