package scheduler

import (
	"context"
	"testing"
	"time"
)

func TestAtShutdownModelsFinalizeUnlessALoadIsUnderWay(t *testing.T) {
	for name, c := range map[string]struct {
		wait, grace time.Duration
	}{"while it loads": {time.Second / 2, 0}, "while it is measured": {time.Minute, stopGrace}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				f := w.addServer(true, 16*gib)
				w.put(fakeModel{name: "a", size: gib})
				w.start()
				ctx, cancel := context.WithTimeout(w.ctx, c.wait)
				defer cancel()
				if lease, err := w.Acquire(ctx, "a"); err == nil {
					lease.Release()
				}
				if w.halt(); f.grace != c.grace {
					t.Errorf("its server had %v to end, want %v", f.grace, c.grace)
				}
			})
		})
	}
}
