package scheduler

import (
	"context"
	"maps"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/clock"
)

// tick is how often the loop runs when nothing wakes it.
const tick = 250 * time.Millisecond

// longStep is the time of a step after which the loop rests for as long.
const longStep = 2 * time.Millisecond

func (s *Scheduler) loop(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		begun := time.Now()
		if err := s.step(begun); err != nil {
			return err
		}
		// In a large fleet there is always a wake-up waiting, and the loop would leave the mutex to nobody else.
		if took := time.Since(begun); took > longStep {
			clock.Sleep(ctx, min(took, tick))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		case <-s.wake:
		}
	}
}

func (s *Scheduler) step(now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.broadcast()

	starting, err := s.startup(now)
	s.ready.Store(!starting && len(s.Servers()) > 0)
	if starting || err != nil {
		return err
	}
	models := s.due(now)
	var awaited []*model
	for _, m := range models {
		if len(m.waiters) > 0 {
			awaited = append(awaited, m)
		} else {
			s.observe(m, now)
		}
	}
	// A trace shows requests that were served before those that still wait, and may evict their models.
	for _, m := range awaited {
		s.observe(m, now)
	}
	for _, srv := range s.servers {
		s.protect(srv, len(awaited) > 0, now)
	}
	var intents []*intent
	for _, m := range models {
		if in := s.tend(m, now); in != nil {
			intents = append(intents, in)
		}
	}
	s.decide(intents, now)
	return nil
}

// sweepPause, times the number of models, is the least time between looks at them all, up to half a tick.
const sweepPause = 100 * time.Microsecond

// due returns the models to look at in this step. Between sweeps that is only those in
// line, so that a cold request's cost does not grow with the repository.
func (s *Scheduler) due(now time.Time) map[string]*model {
	maps.DeleteFunc(s.line, func(name string, m *model) bool { return s.models[name] != m || !m.wanted(now) })
	if now.Sub(s.sweptAt) < min(time.Duration(len(s.models))*sweepPause, tick/2) {
		return s.line
	}
	s.sweptAt = now
	return s.models
}

// startupGrace is how long one slow server may keep the others from serving.
const startupGrace = 5 * time.Second

// startup reports whether to wait for servers' first contact, so that the first plans see them all.
func (s *Scheduler) startup(now time.Time) (starting bool, err error) {
	var failures []error
	for _, srv := range s.servers {
		starting = starting || srv.health == api.Starting && now.Sub(s.started) < startupGrace && !s.Ready()
		if srv.Managed && !srv.Remote && srv.health == api.Down && !srv.contacted {
			failures = append(failures, srv.trouble)
		}
	}
	if len(failures) > 0 && len(failures) == len(s.servers) {
		return false, failures[0] // they run one command, so they fail alike
	}
	return starting, nil
}
