package scheduler

import (
	"context"
	"fmt"
	"slices"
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

// Acquire returns a lease on the least busy replica of a model, which it loads if
// there is none. A refusal is an *api.Error. The caller releases the lease.
func (s *Scheduler) Acquire(ctx context.Context, name string) (*route.Lease, error) {
	m := s.known(name)
	if m != nil {
		if lease := m.routes.Acquire(); lease != nil {
			return lease, nil
		}
	}
	return s.acquireCold(ctx, name, m)
}

// AcquireStep is Acquire for a request that may belong to a sequence. A sequence
// stays on its replica, and holds it until it ends or idles out.
func (s *Scheduler) AcquireStep(ctx context.Context, name string, step route.Step) (*route.Lease, error) {
	if step.Sequence == "" {
		return s.Acquire(ctx, name)
	}
	if m := s.known(name); m != nil {
		if lease := m.routes.Continue(step); lease != nil {
			return lease, nil
		}
	}
	lease, err := s.Acquire(ctx, name)
	if m := s.known(name); m != nil && err == nil && m.stateful.Load() {
		lease = m.routes.Begin(step, lease)
	}
	return lease, err
}

// Peek returns a lease if the model is loaded, and else nil. It does not count as demand.
func (s *Scheduler) Peek(name string) *route.Lease {
	if m := s.known(name); m != nil {
		return m.routes.Peek()
	}
	return nil
}

// Stateful reports whether a model may have sequences, so that its requests need AcquireStep.
func (s *Scheduler) Stateful(name string) bool {
	m := s.known(name)
	return m == nil || m.stateful.Load()
}

// known needs no mutex.
func (s *Scheduler) known(name string) *model {
	v, _ := s.directory.Load(name)
	m, _ := v.(*model)
	return m
}

// acquireCold waits in line. counted is the model that has already counted the request, if any.
func (s *Scheduler) acquireCold(ctx context.Context, name string, counted *model) (*route.Lease, error) {
	start := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	m, err := s.find(ctx, name, lookAgain)
	if err != nil {
		return nil, err
	}
	acquire := m.routes.Acquire
	if m == counted {
		acquire = m.routes.Peek
	}
	if lease := acquire(); lease != nil {
		return lease, nil
	}
	if err := s.admit(ctx, m); err != nil {
		return nil, err
	}

	w := &waiter{answered: make(chan struct{})}
	m.waiters = append(m.waiters, w)
	limit := time.NewTimer(m.policy.Timeouts.ColdWait)
	defer limit.Stop()
	s.unlocked(func() {
		select {
		case <-w.answered:
		case <-ctx.Done():
		case <-limit.C:
		}
	})
	switch {
	case w.err != nil:
		return nil, w.err
	case w.lease != nil && ctx.Err() != nil:
		w.lease.Release()
		return nil, ctx.Err()
	case w.lease != nil:
		w.lease.Waited = max(time.Since(start), 1)
		return w.lease, nil
	}
	m.waiters = slices.DeleteFunc(m.waiters, func(other *waiter) bool { return other == w })
	m.wantedUntil = latest(m.wantedUntil, time.Now().Add(keepPlace))
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, m.waitedTooLong()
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
