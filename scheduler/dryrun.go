package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/planner"
)

// dryRun plans a load as if its settings were in force, and changes nothing.
func (s *Scheduler) dryRun(ctx context.Context, m *model, o *order, req api.LoadRequest) (api.LoadResult, error) {
	s.rereadAll(ctx, slices.DeleteFunc(slices.Clone(s.servers), func(srv *server) bool { return !srv.Local })...)
	after, err := m.settingsAfter(req, o)
	if err != nil {
		return api.LoadResult{}, err
	}
	now := time.Now()
	status := s.status(m, now)
	defer func(set settings, f failure, o *order) {
		m.settings, m.failure, m.order = set, f, o
		s.derive(m)
	}(m.settings, m.failure, m.order)
	m.settings, m.failure, m.order = after, failure{}, o
	s.derive(m)

	if err := s.problem(m, now); err != nil {
		return api.LoadResult{}, err
	}
	plan := m.loadedPlan()
	if in := s.intend(m, now); in != nil && !m.changing() {
		plan = new(s.plan(s.snapshot(now), in))
		if plan.Outcome != api.Place && plan.Outcome != api.Wait && in.replica == nil {
			return api.LoadResult{}, s.refusal(m, plan)
		}
	}
	return api.LoadResult{Model: status, Plan: *plan}, nil
}

// loadedPlan is the plan of a load that has nothing to do.
func (m *model) loadedPlan() *api.Plan {
	if len(m.replicas) > 0 {
		r := m.replicas[0]
		return r.plan(api.Loaded, r.shares[0].device, fmt.Sprintf("it is %s on %s already", r.state, deviceIDs(r.devices())))
	}
	plan := planner.Blank(m.name, time.Now())
	plan.Outcome, plan.Summary = api.Loaded, "it is loaded already"
	return &plan
}
