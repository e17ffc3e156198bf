package scheduler

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/clock"
	"github.com/berth-gateway/berth/internal/fleet"
)

const (
	firstRestart = 100 * time.Millisecond // doubles while a server keeps failing
	// The longest pause before starting a managed server again, and before calling an attached one again.
	maxRestart   = 30 * time.Second
	maxReconnect = time.Second
	// A server that has run this long is no longer taken to be failing.
	stableAfter = 10 * time.Second

	stopGrace = 10 * time.Second
)

func (s *Scheduler) runServer(srv *server) {
	var ctx context.Context
	ctx, srv.tenure.cancel = context.WithCancel(s.life)
	srv.tenure.tasks.Go(func() { s.supervise(ctx, srv) })
	srv.tenure.tasks.Go(func() { s.watchMemory(ctx, srv) })
	s.tasks.Go(srv.tenure.tasks.Wait)
}

// supervise keeps a server running, or keeps calling it, until ctx ends.
func (s *Scheduler) supervise(ctx context.Context, srv *server) {
	longest := maxReconnect
	if srv.Managed && !srv.Remote {
		longest = maxRestart
	}
	for pause := firstRestart; ; pause = min(2*pause, longest) {
		begun := time.Now()
		if conn, err := srv.source.Connect(ctx); err == nil {
			s.attend(ctx, srv, conn)
		} else if ctx.Err() == nil {
			s.mu.Lock()
			s.markDown(srv, err)
			s.mu.Unlock()
		}
		if time.Since(begun) > stableAfter {
			pause = firstRestart
		}
		if !clock.Sleep(ctx, pause) {
			return
		}
	}
}

// attend looks after one run of a server, from adopting its models to its end.
func (s *Scheduler) attend(ctx context.Context, srv *server, conn fleet.Conn) {
	l := newLink(ctx, srv, conn)
	var watchers sync.WaitGroup
	watchers.Go(func() {
		err := conn.Wait(l.ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lose(l, err)
	})
	s.observer.ServerUp(l.ctx, l.address)

	s.mu.Lock()
	s.connect(l)
	s.mu.Unlock()
	watchers.Go(func() { s.watchIndex(l) })
	for clock.Sleep(l.ctx, probeEvery) {
		s.mu.Lock()
		s.probe(l.ctx, l)
		s.mu.Unlock()
	}
	watchers.Wait()

	s.observer.ServerDown(l.address)
	var grace time.Duration
	s.mu.Lock()
	// Models get to finalize only when Berth stops. A server that hangs, or is loading, would sit out all of its grace.
	if ctx.Err() != nil && !l.hung && l.loading == 0 {
		grace = stopGrace
	}
	s.mu.Unlock()
	conn.Close(grace)
}

// connect puts a new run to work, once its memory and its models are on the books.
func (s *Scheduler) connect(l *link) {
	srv := l.server
	s.reread(l)
	if err := s.reconcile(l); err != nil {
		s.lose(l, fmt.Errorf("its model index cannot be read: %w", err))
	}
	if l.ctx.Err() != nil {
		return
	}
	srv.link, srv.health, srv.trouble, srv.contacted = l, api.Healthy, nil, true
	for _, d := range srv.devices {
		if d.current() {
			s.audit(d, time.Now())
			d.balance()
		}
	}
	s.publishServers()
	s.events.Add(api.Event{Kind: api.EventServerUp, Server: srv.Name, Device: deviceIDs(srv.devices), Message: "it is live at " + l.address.GRPC})
	if !l.explicit {
		s.events.Add(api.Event{Kind: api.EventWarning, Server: srv.Name, Message: notExplicit(srv)})
	}
}
