package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/internal/fleet"
)

const (
	// startPause is how long a server that would not start is left alone. The leader asks every second.
	startPause = 5 * time.Second
	// stopGrace is how long a Triton has to exit when the agent stops.
	stopGrace = 10 * time.Second
)

var errStopped = errors.New("its agent has stopped it")

// server is one of the agent's Tritons, across its restarts.
type server struct {
	source fleet.Server
	life   context.Context // a start does not end with the call that asked for it
	log    *zap.Logger
	run    atomic.Pointer[run] // the latest, which may have ended

	starting sync.Mutex
	failure  error
	failedAt time.Time
}

// run is one process.
type run struct {
	fleet.Conn
	id     string
	ctx    context.Context
	end    context.CancelCauseFunc
	closed chan struct{}
}

// connect returns the server's run, so that a new leader finds what the last one loaded. It starts one if there is none.
func (s *server) connect(context.Context, order) (runInfo, error) {
	s.starting.Lock()
	defer s.starting.Unlock()
	r := s.run.Load()
	if r != nil && r.ctx.Err() == nil {
		return runInfo{r.id, r.Explicit()}, nil
	}
	if r != nil {
		<-r.closed
	}
	if time.Since(s.failedAt) < startPause {
		return runInfo{}, s.failure
	}
	conn, err := s.source.Connect(s.life)
	if err != nil {
		s.failure, s.failedAt = err, time.Now()
		s.log.Error("cannot start or reach a server", zap.Error(err))
		return runInfo{}, err
	}
	r = &run{Conn: conn, id: strings.ToLower(rand.Text()), closed: make(chan struct{})}
	r.ctx, r.end = context.WithCancelCause(s.life)
	s.run.Store(r)
	go s.attend(r)
	return runInfo{r.id, r.Explicit()}, nil
}

func (s *server) attend(r *run) {
	defer close(r.closed)
	r.end(r.Wait(r.ctx))
	if s.life.Err() != nil {
		r.Close(stopGrace)
		return
	}
	s.log.Warn("a server has ended", zap.Error(context.Cause(r.ctx)))
	r.Close(0)
}

// close waits for the last run, once life has ended.
func (s *server) close() {
	s.starting.Lock()
	defer s.starting.Unlock()
	if r := s.run.Load(); r != nil {
		<-r.closed
	}
}

func (s *server) read(ctx context.Context, o order) (reading, error) {
	arrived := time.Now()
	r := s.source.Read(ctx, arrived.Add(-o.Age))
	return reading{r, r.Taken.Sub(arrived)}, nil
}

// wait returns why the run has ended.
func (r *run) wait(ctx context.Context) error {
	select {
	case <-r.closed:
		return context.Cause(r.ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}
