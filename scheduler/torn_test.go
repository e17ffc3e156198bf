package scheduler

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/api"
)

// after changes a model's files later, without a word from the watcher.
func (w *world) after(wait time.Duration, change func(*fakeModel), name string) {
	w.tasks.Go(func() {
		time.Sleep(wait)
		w.with(func() {
			m := w.models[name]
			change(&m)
			m.revision++
			w.models[name] = m
		})
	})
}

func tear(m *fakeModel) { m.codeless, m.hangs = true, true }
func mend(m *fakeModel) { m.codeless, m.badConfig, m.hangs = false, false, false }

func TestFilesThatBreakAfterThePlanAreNotLoaded(t *testing.T) {
	simulate(t, func(w *world) {
		f := w.addServer(true, 16*gib)
		w.put(fakeModel{name: "old", size: 10 * gib}, fakeModel{name: "new", size: 10 * gib})
		w.start()
		w.infer("old")
		w.after(200*time.Millisecond, tear, "new") // while old is evicted
		w.refused(w.ctx, "new", api.CodeLoadFailed, "no model.py")
		if !slices.Equal(f.loads, []string{"old"}) {
			t.Errorf("loads: %v", f.loads)
		}
	})
}

func TestALoadThatHangsOnMissingFilesIsGivenUpOnceTheyAreBack(t *testing.T) {
	for name, c := range map[string]struct{ usual, away, givenUp time.Duration }{
		"for a moment":         {time.Second, time.Second, tornPatience},
		"for a while":          {time.Second, 40 * time.Second, 40 * time.Second},
		"under a slow load":    {10 * time.Second, time.Second, 30 * time.Second},
		"under the first load": {0, time.Second, firstPatience},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				f := w.addServer(true, 16*gib)
				w.put(fakeModel{name: "a", size: gib, hangs: true})
				w.start()
				w.Scheduler.mu.Lock()
				w.Scheduler.models["a"].history.LoadTime = c.usual
				w.Scheduler.mu.Unlock()
				w.after(100*time.Millisecond, tear, "a")
				w.after(c.away, mend, "a")
				begun := time.Now()
				w.infer("a")
				if took := time.Since(begun); took < c.givenUp || took > c.givenUp+4*time.Second || f.starts != 2 {
					t.Errorf("it answered after %v and %d starts of its server", took, f.starts)
				}
			})
		})
	}
}

func TestASlowLoadIsLeftAlone(t *testing.T) {
	for name, story := range map[string]func(*world){
		"its files only change": func(w *world) { w.after(time.Second, mend, "a") },
		"they go missing late": func(w *world) {
			w.after(2*importTime, tear, "a")
			w.after(3*importTime, mend, "a")
		},
		"its config is bad for a moment": func(w *world) {
			w.after(time.Second, func(m *fakeModel) { m.badConfig = true }, "a")
			w.after(2*time.Second, mend, "a")
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				f := w.addServer(true, 16*gib)
				w.put(fakeModel{name: "a", size: gib, load: 100 * time.Second})
				w.start()
				story(w)
				if w.infer("a"); f.starts != 1 {
					t.Errorf("its server was started %d times", f.starts)
				}
			})
		})
	}
}

func TestALoadOnAnAttachedServerIsNotGivenUp(t *testing.T) {
	simulate(t, func(w *world) {
		f := w.addServer(false, 16*gib)
		w.put(fakeModel{name: "a", size: gib, load: 100 * time.Second})
		w.start()
		w.after(time.Second, tear, "a")
		w.after(2*time.Second, mend, "a")
		if w.infer("a"); len(w.eventsOf(api.EventWarning)) > 0 || len(f.loads) == 0 {
			t.Errorf("loads: %v; warnings: %v", f.loads, w.eventsOf(api.EventWarning))
		}
	})
}
