package scheduler

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/repository"
)

// order is an admin's load call, while it waits.
type order struct {
	device   *device
	replicas int
	done     bool
	err      error
}

// Load turns a model on, applies the request's settings, and returns once it is ready as
// asked. If it is refused, the settings are as before.
func (s *Scheduler) Load(ctx context.Context, name string, req api.LoadRequest) (api.LoadResult, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o, err := s.newOrder(req)
	if err != nil {
		return api.LoadResult{}, err
	}
	m, err := s.find(ctx, name, 0)
	if err != nil && len(req.Files) > 0 && repository.CheckName(name) == nil {
		m, err = s.enlist(name), nil
	}
	if err != nil {
		return api.LoadResult{}, err
	}
	if req.DryRun {
		return s.dryRun(ctx, m, o, req)
	}
	if err := s.reserveCall(ctx, m); err != nil {
		return api.LoadResult{}, err
	}
	defer s.endCall(m)

	before := m.settings
	after, err := m.settingsAfter(req, o)
	if err == nil {
		err = s.set(ctx, m, after)
	}
	if err == nil {
		err = s.fulfil(ctx, m, o)
	}
	if err != nil {
		if ctx.Err() == nil && !s.stopped {
			s.undo(ctx, m, before)
		}
		return api.LoadResult{}, err
	}
	return api.LoadResult{Model: s.status(m, time.Now()), Plan: *cmp.Or(m.currentPlan(), m.loadedPlan())}, nil
}

func (s *Scheduler) newOrder(req api.LoadRequest) (o *order, err error) {
	o = &order{replicas: *cmp.Or(req.Replicas, new(0))}
	switch {
	case o.replicas < 0 || *cmp.Or(req.Memory, new(int64)) < 0 || *cmp.Or(req.IdleTTL, new(time.Duration)) < 0:
		return nil, invalid("replicas, memory and idle_ttl cannot be negative")
	case o.replicas > len(s.devices):
		return nil, invalid("%d replicas were asked for, but each needs a device of its own and there are %d; ask for fewer", o.replicas, len(s.devices))
	case len(req.Files) > 0 && len(req.Config) == 0:
		return nil, invalid("a load that carries files must carry a config too")
	case req.Device != "":
		o.device, err = s.findDevice(req.Device)
	}
	return o, err
}

// fulfil waits until the loop has made the model as the order asks.
func (s *Scheduler) fulfil(ctx context.Context, m *model, o *order) error {
	parts, _ := s.parts(m)
	for _, part := range parts {
		// As in Triton, loading an ensemble turns its parts on.
		on := part.settings
		on.Off = false
		if err := s.set(ctx, part, on); err != nil {
			return err
		}
		part.failure.forgive()
		part.dormant, part.retryAt = false, time.Time{}
		for _, r := range part.replicas {
			if r.staying() {
				r.open()
			}
		}
	}
	for _, r := range m.replicas {
		r.inherited = r.inherited && o.device == nil && o.replicas == 0
		r.reread = m.files == nil && m.settings.Upload == nil && r.staying() && r.link.explicit
	}
	s.enqueue(m, time.Now())
	m.order = o
	answered := s.awaitOrder(ctx, m, o)
	m.order = nil
	switch {
	case answered:
		return o.err
	case ctx.Err() != nil || s.stopped:
		if !m.serving() {
			m.wantedUntil = time.Now().Add(m.policy.Timeouts.ColdWait)
		}
		return interrupted(ctx)
	}
	return m.waitedTooLong()
}

// awaitOrder reports whether the order was answered. cold_wait bounds only the
// waits between its loads, since each load has a deadline of its own.
func (s *Scheduler) awaitOrder(ctx context.Context, m *model, o *order) bool {
	answered := func() bool { return o.done || o.err != nil }
	for s.awaitFor(ctx, m.policy.Timeouts.ColdWait, func() bool { return answered() || m.changing() }) {
		if answered() {
			return true
		}
		if !s.await(ctx, func() bool { return !m.changing() }) {
			break
		}
	}
	return false
}

// undo goes back to the settings from before a refused load.
func (s *Scheduler) undo(ctx context.Context, m *model, before settings) {
	revision := m.revision()
	if s.set(ctx, m, before) == nil && m.revision() != revision {
		m.failure = failure{} // the fault was the upload's
	}
	if m.settings.Off {
		m.turnOff()
	}
}
