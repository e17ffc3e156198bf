package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/berth-gateway/berth/discover"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/tritonclient"
)

const (
	firstRestart = 100 * time.Millisecond // doubles while a server keeps failing
	// The longest pause before starting a managed server again, and before calling an attached one again.
	maxRestart   = 30 * time.Second
	maxReconnect = time.Second
	// A server that has run this long is no longer taken to be failing.
	stableAfter = 10 * time.Second

	probeEvery   = time.Second
	probeTimeout = 2 * time.Second
	// A server that is silent for this long is taken for dead. A busy one can be slow to answer.
	frozenAfter = 8 * time.Second
	stopGrace   = 10 * time.Second

	// A lost model is loaded again unasked if it was used within this time.
	recentUse = 5 * time.Minute
)

// server is one Triton, across its restarts.
type server struct {
	fleet.Spec
	source  fleet.Server
	devices []*device
	tenure  tenure

	link      *link // nil unless it is live
	health    api.Health
	trouble   error // why it is down or restarting
	downAt    time.Time
	contacted bool     // it has been live before
	listed    []string // sorted: the models in its own repository

	asked        signal // for a reading
	askedAt      time.Time
	readingSince time.Time // zero unless one is being taken
	readAt       time.Time
	hostFree     discover.Size
}

// link is one run of a server. All that is done to it ends with ctx.
type link struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	server   *server
	conn     fleet.Conn
	address  *route.Server
	explicit bool

	replicas map[*model]*replica
	users    []*replica // those that have parts
	turns    []*turn
	backends map[string]bool // those whose one-time cost has been paid
	heardAt  time.Time

	relist   signal
	listedAt time.Time
	touched  map[string]time.Time // when Berth last changed a model here; an older index says nothing of it
	foreign  map[string]transition

	hung      bool // a load or unload is stuck
	restartAt time.Time
	restarts  int // tries that requests have outlasted
}

func (s *Scheduler) addServer(source fleet.Server) *server {
	srv := &server{Spec: source.Spec(), source: source, health: api.Starting, asked: newSignal()}
	for i, info := range srv.Devices {
		d := newDevice(info, srv, i, s.tuning.Reserve)
		d.draining = s.state.drained[d.ID]
		srv.devices, s.devices[d.ID] = append(srv.devices, d), d
	}
	lacks := func(id string) bool { return s.devices[id] == nil || s.devices[id].server != srv }
	for _, h := range s.state.history {
		if slices.ContainsFunc(h.Lands[srv.Name], lacks) {
			delete(h.Lands, srv.Name) // it has other GPUs now, and the next load shows which are taken
		}
	}
	s.servers = append(s.servers, srv)
	return srv
}

// runs reports whether the server has a backend, or may have.
func (srv *server) runs(backend string) bool {
	return srv.Backends == nil || backend == "" || backend == "ensemble" || slices.Contains(srv.Backends, backend)
}

func (srv *server) lists(name string) bool {
	_, found := slices.BinarySearch(srv.listed, name)
	return found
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
		if !sleep(ctx, pause) {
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
	for sleep(l.ctx, probeEvery) {
		s.mu.Lock()
		s.probe(l.ctx, l)
		s.mu.Unlock()
	}
	watchers.Wait()

	s.observer.ServerDown(l.address)
	s.mu.Lock()
	// Models get to finalize only when Berth stops. A server that hangs would sit out all of its grace.
	grace := time.Duration(when(ctx.Err() != nil && !l.hung, int64(stopGrace)))
	s.mu.Unlock()
	conn.Close(grace)
}

func newLink(ctx context.Context, srv *server, conn fleet.Conn) *link {
	at := conn.Address()
	l := &link{
		server: srv, conn: conn, explicit: conn.Explicit(), heardAt: time.Now(), relist: newSignal(),
		address:  &route.Server{Name: srv.Name, HTTP: at.HTTP, GRPC: at.GRPC, Metrics: at.Metrics, TLS: at.TLS, Managed: srv.Managed, Local: srv.Local},
		replicas: map[*model]*replica{}, backends: map[string]bool{}, touched: map[string]time.Time{}, foreign: map[string]transition{},
	}
	for _, d := range srv.devices {
		l.address.Devices = append(l.address.Devices, d.ID)
	}
	l.ctx, l.end = context.WithCancelCause(ctx)
	return l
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
	l.hung = l.hung || len(l.turns) > 0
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

func (s *Scheduler) publishServers() {
	var live []*route.Server
	for _, srv := range s.servers {
		if srv.link != nil {
			live = append(live, srv.link.address)
		}
	}
	s.live.Store(&live)
	s.wake.send()
}
