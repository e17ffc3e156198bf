package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/tritonclient"
)

const (
	probeEvery   = time.Second
	probeTimeout = 2 * time.Second
	// A server that is silent for this long is taken for dead. A busy one can be slow to answer.
	frozenAfter = 8 * time.Second

	// A lost model is loaded again unasked if it was used within this time.
	recentUse = 5 * time.Minute
)

// probe asks a server whether it lives, and loses it if not.
func (s *Scheduler) probe(ctx context.Context, l *link) {
	begun := time.Now()
	err := s.call(ctx, probeTimeout, l.conn.Live)
	silent := time.Since(begun) >= probeTimeout || errors.Is(err, context.DeadlineExceeded)
	switch {
	case err == nil:
		l.heardAt = time.Now()
	case ctx.Err() != nil:
	case silent && time.Since(l.heardAt) >= frozenAfter:
		s.lose(l, fmt.Errorf("it has not answered for %s", frozenAfter))
	case silent:
	case l.server.Managed && (errors.Is(err, tritonclient.ErrNotSent) || errors.Is(err, tritonclient.ErrMayHaveRun)):
		// The process's end, which is about to be noticed, says more than a broken connection.
		s.awaitFor(l.ctx, time.Second/2, func() bool { return false })
		fallthrough
	default:
		s.lose(l, err)
	}
}

// lose ends a run. Its models are loaded elsewhere if they are in use.
func (s *Scheduler) lose(l *link, cause error) {
	srv, now := l.server, time.Now()
	first := l.ctx.Err() == nil
	l.end(cause)
	for _, r := range l.replicas {
		if !r.stuck { // loading that one again unasked would only hang the next run
			r.model.miss(now)
		}
		r.drop()
	}
	if first {
		s.markDown(srv, cause)
	}
	if srv.link == l {
		srv.link, srv.health = nil, api.Down
		s.publishServers()
		for _, d := range srv.devices {
			d.overhead, d.leaked, d.hadReserve = 0, 0, false
		}
	}
}

// miss notes that the model has lost a replica through no plan.
func (m *model) miss(now time.Time) {
	if now.Sub(m.traffic.lastUsed) < recentUse {
		m.missedUntil, m.retryAt = now.Add(m.policy.Timeouts.ColdWait), time.Time{}
	}
}

func (s *Scheduler) markDown(srv *server, cause error) {
	if srv.health != api.Down {
		srv.downAt = time.Now()
		s.events.Add(api.Event{Kind: api.EventServerDown, Server: srv.Name, Device: deviceIDs(srv.devices), Message: cause.Error()})
	}
	srv.health, srv.trouble = api.Down, cause
	s.wake.send()
}
