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

const (
	// importTime is how long a worker may take to read its model.py. A later gap does no harm.
	importTime   = 5 * time.Second
	inPlaceEvery = 100 * time.Millisecond
	// A load may have read the file just before it went. It gets this long to show that,
	// or three times its usual time, or firstPatience if that is not known.
	tornPatience  = 15 * time.Second
	firstPatience = time.Minute
)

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

// guard returns a context for a load. It ends with errTorn if the model's file goes missing early in the
// load, the files are mended, and the load takes far longer than usual. The caller calls done.
func (s *Scheduler) guard(r *replica) (ctx context.Context, done func()) {
	m := r.model
	// Only a restart ends such a hang, so giving up on an attached server would mend nothing.
	if !r.link.server.Managed || m.backend() != "python" || m.files == nil || m.settings.Upload != nil {
		return r.link.ctx, func() {}
	}
	files, begun, patience := *m.files, time.Now(), firstPatience
	if m.history.LoadTime > 0 {
		patience = max(tornPatience, 3*m.history.LoadTime)
	}
	ctx, end := context.WithCancelCause(r.link.ctx)
	s.tasks.Go(func() {
		for s.opts.Repository.InPlace(files) {
			if time.Since(begun) > importTime || !clock.Sleep(ctx, inPlaceEvery) {
				return
			}
		}
		for pause := patience - time.Since(begun); clock.Sleep(ctx, pause); pause = time.Second {
			if s.whole(files.Name) {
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
