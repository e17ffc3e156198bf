package scheduler

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/planner"
)

// plan asks the planner, and leaves all as it is.
func (s *Scheduler) plan(snap planner.Snapshot, in *intent) api.Plan {
	var plan api.Plan
	if in.replica != nil {
		plan = s.planRenewal(snap, in)
	} else {
		plan = s.planReplica(snap, in)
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
		return *r.plan(api.Place, in.keep[0], "load it anew on "+deviceIDs(in.keep))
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

// plan begins a plan for the replica that needs no planner.
func (r *replica) plan(outcome api.Outcome, d *device, summary string) *api.Plan {
	plan := planner.Blank(r.model.name, time.Now())
	plan.Outcome, plan.Device, plan.Server, plan.Summary = outcome, d.ID, d.server.Name, summary
	return &plan
}
