package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/route"
)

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
