package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/units"
)

func invalid(format string, args ...any) error {
	return &api.Error{Code: api.CodeInvalid, Message: fmt.Sprintf(format, args...)}
}

// failed is the refusal of a request for m, which is part or needs it.
func (m *model) failed(part *model, now time.Time) *api.Error {
	f := part.failure
	return &api.Error{Code: api.CodeLoadFailed, Plan: f.plan, RetryAfter: f.until.Sub(now), Message: fmt.Sprintf(
		"%s failed to load: %v\nFix that and it loads at the next request; unchanged, it is tried again in %s, or by `berth load`",
		m.subject(part), f.cause, units.Duration(f.until.Sub(now).Round(time.Second)))}
}

func (m *model) off(part *model) *api.Error {
	return &api.Error{Code: api.CodeOff, Message: fmt.Sprintf(
		"Request for unknown model: '%s' has no available versions; %s was unloaded by a call, so load it with `berth load`", m.name, m.subject(part))}
}

func (m *model) subject(part *model) string {
	if part == m {
		return fmt.Sprintf("model '%s'", m.name)
	}
	return fmt.Sprintf("model '%s' needs '%s', which", m.name, part.name)
}

// problem is why the model cannot be loaded anywhere, whatever the room, or nil.
func (s *Scheduler) problem(m *model, now time.Time) *api.Error {
	parts, err := s.parts(m)
	if err != nil {
		return &api.Error{Code: api.CodeLoadFailed, Message: fmt.Sprintf("model '%s' cannot load: %v", m.name, err)}
	}
	for _, part := range slices.Backward(parts) {
		if part.settings.Off {
			return m.off(part)
		}
		if part != m && part.serving() {
			continue
		}
		if err := s.unfit(part); err != nil {
			return &api.Error{Code: api.CodeLoadFailed, Message: fmt.Sprintf("%s cannot load: %v", m.subject(part), err)}
		}
		if now.Before(part.failure.until) {
			return m.failed(part, now)
		}
	}
	return nil
}

// unfit is what can be known to be wrong with a model without loading it.
func (s *Scheduler) unfit(m *model) error {
	if err := m.fileProblem(); err != nil {
		return err
	}
	if len(s.servers) == 0 || slices.ContainsFunc(s.servers, func(srv *server) bool { return srv.runs(m.backend()) }) {
		return nil
	}
	return fmt.Errorf("it needs Triton's %q backend, and this Triton has only %s; run Berth in NVIDIA's image, "+
		"nvcr.io/nvidia/tritonserver, or name a fuller tritonserver with --triton", m.backend(), strings.Join(s.servers[0].Backends, " and "))
}

// refusal turns a plan that found no place into an error.
func (s *Scheduler) refusal(m *model, plan *api.Plan) *api.Error {
	err := &api.Error{Code: api.CodeUnavailable, RetryAfter: 5 * time.Second, Plan: plan}
	summary := plan.Summary
	if short := m.failure.shortage; short.had > 0 {
		summary = fmt.Sprintf("its load ran out of memory with %s free, so %s", units.Bytes(short.had), summary)
	}
	switch {
	case plan.Outcome == api.TooLarge && m.order != nil && m.order.device != nil,
		(plan.Outcome == api.TooLarge || plan.Outcome == api.NoRoom) && !s.fitsSomewhere(m, false):
		err.Code, err.RetryAfter = api.CodeTooLarge, 0
		err.Message = fmt.Sprintf("model '%s' can never fit: %s; use a larger device or a smaller model, or correct its `memory` setting", m.name, summary)
	case plan.Outcome == api.NoDevice:
		err.Message = fmt.Sprintf("model '%s' cannot be loaded now: %s", m.name, summary)
	default:
		err.Message = fmt.Sprintf("there is no room for model '%s' just now: %s; try again, unpin a model or free the device (see `berth explain`)", m.name, summary)
	}
	return err
}

// fitsSomewhere reports whether some server could hold the model and its parts if it were
// empty. With usable, only servers and devices that take loads count.
func (s *Scheduler) fitsSomewhere(m *model, usable bool) bool {
	parts, _ := s.parts(m)
	return slices.ContainsFunc(s.servers, func(srv *server) bool {
		if veto := s.serverVeto(srv, parts, time.Now()); usable && veto.Reason != "" && !veto.Passing {
			return false
		}
		var capacity, largest, sum int64
		for _, d := range srv.devices {
			if !usable || !d.draining {
				capacity, largest = capacity+d.capacity(), max(largest, d.capacity())
			}
		}
		for _, part := range parts {
			need := least(part.footprint(srv.devices[0]))
			if sum += need; need > largest {
				return false
			}
		}
		return capacity > 0 && sum <= capacity
	})
}
