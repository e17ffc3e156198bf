//go:build linux

package rig

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Traffic has callers repeat call until stop, which fails the test if any call has failed or none was made.
func Traffic(t testing.TB, callers int, call func() error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	var calls atomic.Int64
	for range callers {
		group.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				if err := call(); err != nil {
					t.Errorf("after %d good calls: %v", calls.Load(), err)
					return
				}
				calls.Add(1)
			}
		})
	}
	stop = sync.OnceFunc(func() {
		cancel()
		if group.Wait(); calls.Load() == 0 {
			t.Error("no call was answered")
		}
	})
	t.Cleanup(stop)
	return stop
}

// Calls is a call for Traffic: a request that m must answer.
func (e *Endpoint) Calls(m Model) func() error {
	return func() error {
		_, err := e.Infer(m)
		return err
	}
}
