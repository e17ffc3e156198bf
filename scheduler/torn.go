package scheduler

import (
	"context"
	"errors"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/clock"
)

// A Python load that finds no model.py hangs for good, even once the file is back. Files
// go missing for a moment whenever a deployment deletes them before it copies the new ones.

// tornPatience is the least time that a load gets to show that it had read its files before they went.
const tornPatience = 15 * time.Second

var errTorn = errors.New("its files went missing while it loaded, and it seems to hang; it is loaded anew from those that are there now")

// whole reads a model's folder, and reports whether it could load. It runs without the mutex.
func (s *Scheduler) whole(name string) bool {
	files, found := s.opts.Repository.Lookup(name)
	return found && files.Problem == nil
}

// stillWhole checks the files just before a load, which may come long after its plan.
func (s *Scheduler) stillWhole(m *model) bool {
	if m.files != nil && !m.uploaded() {
		var whole bool
		// Only a fault is taken in. Other changes wait until the watcher has seen them stand still.
		if s.unlocked(func() { whole = s.whole(m.name) }); !whole {
			s.look(m.name)
		}
	}
	return s.exists(m) && m.fileProblem() == nil
}

// guard returns a context for a load of m. It ends with errTorn if the files go missing early
// in the load, and come back, and the load takes far longer than usual. The caller calls done.
func (s *Scheduler) guard(ctx context.Context, m *model) (guarded context.Context, done func()) {
	if m.backend() != "python" || m.files == nil || m.settings.Upload != nil {
		return ctx, func() {}
	}
	ctx, end := context.WithCancelCause(ctx)
	begun, patience := time.Now(), max(tornPatience, 3*m.history.LoadTime)
	s.tasks.Go(func() {
		torn := false
		for pause := lookAgain; (torn || time.Since(begun) < tornPatience) && clock.Sleep(ctx, pause); {
			looked := time.Now()
			whole := s.whole(m.name)
			pause, torn = max(lookAgain, 9*time.Since(looked)), torn || !whole
			if torn && whole && time.Since(begun) >= patience {
				end(errTorn)
			}
		}
	})
	return ctx, func() { end(nil) }
}

// abandon ends a torn load. The fault was not in the present files, so the model does not back off.
func (s *Scheduler) abandon(l *load) error {
	r := l.replica
	s.events.Add(r.event(api.EventWarning, errTorn.Error(), l.plan))
	s.look(r.model.name)
	if !r.gone {
		s.strand(r, l.fresh)
	}
	return errReplan
}
