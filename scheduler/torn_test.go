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

func tear(m *fakeModel) { m.badConfig, m.hangs = true, true }
func mend(m *fakeModel) { m.badConfig, m.hangs = false, false }

func TestFilesThatBreakAfterThePlanAreNotLoaded(t *testing.T) {
	simulate(t, func(w *world) {
		f := w.addServer(true, 16*gib)
		w.put(fakeModel{name: "old", size: 10 * gib}, fakeModel{name: "new", size: 10 * gib})
		w.start()
		w.infer("old")
		w.after(200*time.Millisecond, tear, "new") // while old is evicted
		w.refused(w.ctx, "new", api.CodeLoadFailed, "does not parse")
		if !slices.Equal(f.loads, []string{"old"}) {
			t.Errorf("loads: %v", f.loads)
		}
	})
}

func TestALoadThatHangsOnMissingFilesIsGivenUpOnceTheyAreBack(t *testing.T) {
	for name, c := range map[string]struct{ away, within time.Duration }{
		"for a moment": {time.Second, tornPatience + 3*time.Second},
		"for a minute": {time.Minute, time.Minute + 4*time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				f := w.addServer(true, 16*gib)
				w.put(fakeModel{name: "a", size: gib, hangs: true})
				w.start()
				w.after(100*time.Millisecond, tear, "a")
				w.after(c.away, mend, "a")
				begun := time.Now()
				w.infer("a")
				if took := time.Since(begun); took < c.away || took > c.within || f.starts != 2 {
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
			w.after(2*tornPatience, tear, "a")
			w.after(3*tornPatience, mend, "a")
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
