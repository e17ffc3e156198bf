package scheduler

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/repository"
	"github.com/berth-gateway/berth/tritonclient"
)

// order is an admin's load call, while it waits.
type order struct {
	device   *device
	replicas int
	done     bool
	err      error
}

func invalid(format string, args ...any) error {
	return &api.Error{Code: api.CodeInvalid, Message: fmt.Sprintf(format, args...)}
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
	return api.LoadResult{Model: s.status(m, time.Now()), Plan: *cmp.Or(m.currentPlan(), s.loadedPlan(m))}, nil
}

// reserveCall has admin calls on one model take turns.
func (s *Scheduler) reserveCall(ctx context.Context, m *model) error {
	if !s.await(ctx, func() bool { return !m.calling }) {
		return interrupted(ctx)
	}
	if s.models[m.name] != m {
		return s.unknown(m.name)
	}
	m.calling = true
	return nil
}

func (s *Scheduler) endCall(m *model) {
	m.calling = false
	s.wake.send()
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

func (m *model) settingsAfter(req api.LoadRequest, o *order) (settings, error) {
	set := m.settings
	set.Off = false
	set.Memory, set.Pinned, set.Priority = cmp.Or(req.Memory, set.Memory), cmp.Or(req.Pinned, set.Pinned), cmp.Or(req.Priority, set.Priority)
	set.MinReplicas, set.IdleTTL = cmp.Or(req.Replicas, set.MinReplicas), cmp.Or(req.IdleTTL, set.IdleTTL)
	if o.device != nil {
		set.Device = o.device.ID
	}
	if len(req.Config) == 0 {
		if m.uploaded() && m.files != nil {
			set.Upload = nil // as in Triton, a plain load goes back to the repository's files
		}
		return set, nil
	}
	config, err := tritonclient.ParseModelConfig(req.Config)
	if err != nil {
		return set, invalid("the config that came with the load of '%s' does not parse: %v", m.name, err)
	}
	set.Upload = &upload{Config: config, Files: req.Files}
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(set.Upload); err != nil {
		return set, err
	}
	set.Upload.Revision = fmt.Sprintf("%.8x", hash.Sum(nil))
	return set, nil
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
		part.failure = failure{server: part.failure.server, count: part.failure.count, shortage: shortage{raised: part.failure.shortage.raised, at: part.failure.shortage.at}}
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
	answered := s.awaitFor(ctx, m.policy.Timeouts.ColdWait, func() bool { return o.done || o.err != nil || m.changing() })
	// cold_wait bounds only the wait for a turn; each load has a deadline of its own.
	for answered && !o.done && o.err == nil {
		answered = s.await(ctx, func() bool { return !m.changing() }) &&
			s.awaitFor(ctx, m.policy.Timeouts.ColdWait, func() bool { return o.done || o.err != nil || m.changing() })
	}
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
	plan := s.loadedPlan(m)
	if in := s.intend(m, now); in != nil && !m.changing() {
		plan = new(s.plan(s.snapshot(now), in))
		if plan.Outcome != api.Place && plan.Outcome != api.Wait && in.replica == nil {
			return api.LoadResult{}, s.refusal(m, plan)
		}
	}
	return api.LoadResult{Model: status, Plan: *plan}, nil
}

// loadedPlan is the plan of a load that has nothing to do.
func (s *Scheduler) loadedPlan(m *model) *api.Plan {
	plan := &api.Plan{
		Model: m.name, Time: time.Now(), Outcome: api.Loaded, Summary: "it is loaded already",
		Load: []api.Placement{}, Evict: []api.Eviction{}, Devices: []api.Candidate{},
	}
	if len(m.replicas) > 0 {
		r := m.replicas[0]
		plan.Device, plan.Server = r.shares[0].device.ID, r.link.server.Name
		plan.Summary = fmt.Sprintf("it is %s on %s already", r.state, deviceIDs(r.devices()))
	}
	return plan
}
