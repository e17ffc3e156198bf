package scheduler

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/internal/units"
)

// keepPlace is how long a model keeps its place in line after its last waiter
// has left, so that a client with a short timeout gets there by trying again.
const keepPlace = 3 * time.Second

// waiter is a request that has no replica yet.
type waiter struct {
	answered chan struct{}
	lease    *route.Lease
	err      error
}

// admit puts the model in line, and says whether the request may wait for it.
func (s *Scheduler) admit(ctx context.Context, m *model) error {
	now := time.Now()
	if s.stopped {
		return errStopping
	}
	if err := s.problem(m, now); err != nil {
		return err
	}
	expected := s.timeToLoad(m, now)
	if len(m.waiters) >= s.tuning.MaxWaiters {
		return &api.Error{Code: api.CodeQueueFull, RetryAfter: max(expected, time.Second), Message: fmt.Sprintf(
			"%d requests already wait for model '%s' to load; try again, or raise scheduler.max_waiters", len(m.waiters), m.name)}
	}
	s.enqueue(m, now)

	// Load times vary, so only a deadline that is well short of the last one is hopeless.
	if deadline, ok := ctx.Deadline(); ok && deadline.Sub(now) < expected*2/3 {
		m.wantedUntil = now.Add(m.policy.Timeouts.ColdWait)
		return &api.Error{Code: api.CodeUnavailable, RetryAfter: expected, Message: fmt.Sprintf(
			"model '%s' needs about %s to load, and the request's deadline is in %s; the load goes on, so try again or allow more time",
			m.name, units.Duration(expected), units.Duration(max(deadline.Sub(now), 0)))}
	}
	return nil
}

// enqueue gives a model its place in line, unless it has one.
func (s *Scheduler) enqueue(m *model, now time.Time) {
	if s.line[m.name] = m; m.wanted(now) {
		return
	}
	m.wantedSince = now
	for _, srv := range s.servers {
		if srv.Local {
			srv.askForReading(now)
		}
	}
	s.wake.send()
	time.AfterFunc(quickLook, s.wake.send)
}

// timeToLoad is how long the model and its missing parts took last time, less what is already done.
func (s *Scheduler) timeToLoad(m *model, now time.Time) (left time.Duration) {
	parts, _ := s.parts(m)
	for _, part := range parts {
		switch {
		case len(part.replicas) == 0:
			left += part.history.LoadTime
		case part.replicas[0].state == api.ReplicaLoading:
			left += max(part.history.LoadTime-now.Sub(part.replicas[0].since), 0)
		}
	}
	return left
}

// wanted reports whether the model is in line for its first replica.
func (m *model) wanted(now time.Time) bool {
	return len(m.waiters) > 0 || m.order != nil || now.Before(m.wantedUntil)
}

// grant gives every waiter its lease at once, so that none can lose the replica to an eviction.
func (m *model) grant(r *route.Route) {
	for _, w := range m.waiters {
		w.lease = r.Lease()
		close(w.answered)
	}
	m.waiters, m.wantedUntil = nil, time.Time{}
}

// refuse answers all who wait for the model.
func (m *model) refuse(err error) {
	for _, w := range m.waiters {
		w.err = err
		close(w.answered)
	}
	m.waiters, m.wantedUntil = nil, time.Time{}
	if m.order != nil && m.order.err == nil {
		m.order.err = err
	}
}

// currentPlan is the last plan, if it was made since the model took its place in line.
func (m *model) currentPlan() *api.Plan {
	if m.lastPlan == nil || m.lastPlan.Time.Before(m.wantedSince) {
		return nil
	}
	return m.lastPlan
}

func (m *model) waitedTooLong() error {
	doing := "it is waiting for its turn"
	switch {
	case m.changing():
		doing = "it is still loading"
	case m.currentPlan() != nil:
		doing = m.lastPlan.Summary
	}
	return &api.Error{Code: api.CodeUnavailable, RetryAfter: 5 * time.Second, Plan: m.currentPlan(), Message: fmt.Sprintf(
		"model '%s' was not ready within %s: %s; try again, or raise timeouts.cold_wait", m.name, units.Duration(m.policy.Timeouts.ColdWait), doing)}
}
