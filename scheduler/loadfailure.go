package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/units"
	"github.com/berth-gateway/berth/tritonclient"
)

// loadFailed sorts out whose fault it was, and whether to try again.
func (s *Scheduler) loadFailed(l *load, t *turn, revision string, err error, hung bool) error {
	r, m, link := l.replica, l.replica.model, l.replica.link
	if !hung && (errors.Is(err, tritonclient.ErrNotSent) || errors.Is(err, tritonclient.ErrMayHaveRun)) {
		s.probe(link.ctx, link)
		hung = errors.Is(err, context.DeadlineExceeded)
	}
	switch {
	case s.stopped:
	case link.ctx.Err() != nil:
		limit := maxCrashes
		if m.history.measuredAt(revision) {
			limit *= 3 // these files have loaded before, so the server is the likelier cause
		}
		if m.failure.crashes++; m.failure.crashes > limit {
			s.fail(r, fmt.Errorf("its server ended each time that it loaded: %w", context.Cause(link.ctx)), l.plan, hangBackoff)
		}
	case hung:
		s.fail(r, fmt.Errorf("it had not loaded after %s; make it load without hanging, or raise timeouts.load%s",
			units.Duration(m.policy.Timeouts.Load), logLines(err)), l.plan, hangBackoff)
		m.failure.rejected = !l.fresh
		s.strand(r, l.fresh)
	case errors.Is(err, tritonclient.ErrOutOfMemory) && m.failure.shortage.count < maxShortages:
		s.outOfMemory(l, t, err)
	case revision != m.revision():
		// The files changed under the load, so the fault may be mended already.
	case m.files == nil && m.settings.Upload == nil && m.history.Config != nil && l.fresh && len(link.server.devices) > 1:
		m.history.Config = nil // it may be out of date, so the next load reads the server's own
		s.derive(m)
		s.remember(m)
	default:
		s.rejectLoad(l, err)
	}
	return errReplan
}

func (s *Scheduler) rejectLoad(l *load, err error) {
	r, m := l.replica, l.replica.model
	cause := strings.TrimSpace(strings.TrimPrefix(err.Error(), "triton: "))
	for _, unknown := range m.unknownFields() {
		cause += "\n" + unknown.Error()
	}
	if !l.fresh && m.ensemble() && r.config != nil {
		// Triton unloads an ensemble whose update is bad. If this fails too, the index will show it.
		_ = s.call(r.link.ctx, m.policy.Timeouts.Load, func(ctx context.Context) error {
			return r.link.conn.Load(ctx, m.name, fleet.Override{Config: r.config})
		})
	}
	s.fail(r, errors.New(cause), l.plan, 0)
	m.failure.rejected = slices.ContainsFunc(m.replicas, func(old *replica) bool {
		return old.state != api.ReplicaLoading && old.revision != m.revision()
	})
}

func (m *model) unknownFields() []tritonclient.ConfigError {
	if c := m.config(); c != nil {
		return c.Unknown()
	}
	return nil
}

// logLines is what an error quotes after its first line.
func logLines(err error) string {
	if _, rest, found := strings.Cut(err.Error(), "\n"); found {
		return "\n" + rest
	}
	return ""
}

// outOfMemory raises the model's footprint past what it had, so that the next plan makes more room.
func (s *Scheduler) outOfMemory(l *load, t *turn, err error) {
	r, short := l.replica, &l.replica.model.failure.shortage
	var reserved int64
	for _, sh := range r.shares {
		reserved = max(reserved, sh.reserved)
		sh.reserved, sh.started = 0, false
	}
	s.reread(r.link)
	had := int64(-1)
	for _, d := range l.devices {
		d.balance()
		if free := max(min(d.vacant()-d.filling(), t.free(d)), 0); had < 0 || free < had {
			had = free
		}
	}
	short.count, short.at = short.count+1, time.Now()
	if had < least(r.model.footprint(l.devices[0])) {
		return // another process took the memory, which the next plan will see
	}
	short.had, short.raised = had, max(had, reserved)*3/2
	first, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "triton: "), "\n")
	s.events.Add(r.event(api.EventWarning, fmt.Sprintf("it ran out of memory with %s free, so it is tried again with %s: %s",
		units.Bytes(had), units.Bytes(short.raised), first), l.plan))
}
