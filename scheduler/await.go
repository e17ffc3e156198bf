package scheduler

import (
	"context"
	"time"

	"github.com/berth-gateway/berth/internal/clock"
)

// signal folds any number of calls into one wake-up.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

// send never blocks, so it is safe with or without the mutex.
func (c signal) send() {
	select {
	case c <- struct{}{}:
	default:
	}
}

// wait blocks until the signal comes or the time is up. It reports false if ctx ends first.
func (c signal) wait(ctx context.Context, limit time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-c:
	case <-time.After(limit):
	}
	return true
}

func (s *Scheduler) broadcast() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// await gives up the mutex until done holds, checking after each step of the
// loop. It reports false if ctx ends or the scheduler stops first.
func (s *Scheduler) await(ctx context.Context, done func() bool) bool {
	for ctx.Err() == nil && !s.stopped {
		if done() {
			return true
		}
		changed := s.changed
		s.unlocked(func() {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		})
	}
	return false
}

// awaitFor is await with a time limit. What holds already needs no time.
func (s *Scheduler) awaitFor(ctx context.Context, limit time.Duration, done func() bool) bool {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return s.await(limited, done) || ctx.Err() == nil && !s.stopped && done()
}

// unlocked runs slow work without the mutex. Anything may have changed when it returns.
func (s *Scheduler) unlocked(work func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	work()
}

// pause sleeps without the mutex, until ctx ends at the latest.
func (s *Scheduler) pause(ctx context.Context, d time.Duration) {
	s.unlocked(func() { clock.Sleep(ctx, d) })
}

// call makes one call to a server or the store, without the mutex and with a time limit.
func (s *Scheduler) call(ctx context.Context, limit time.Duration, do func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	s.unlocked(func() { err = do(ctx) })
	return err
}

// spawn runs work in a goroutine that holds the mutex, and that Run waits for.
func (s *Scheduler) spawn(work func()) {
	s.tasks.Go(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		defer s.wake.send()
		work()
	})
}

// latest is the later of two times.
func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
