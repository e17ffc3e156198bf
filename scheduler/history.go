package scheduler

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/internal/planner"
	"github.com/berth-gateway/berth/internal/store"
	"github.com/berth-gateway/berth/tritonclient"
)

// saveEvery bounds the demand that a crash forgets. All else is saved as it changes.
const saveEvery = 10 * time.Second

// history is what Berth has learned of a model.
type history struct {
	Footprints map[string]measurement `json:"footprints,omitempty"` // by device type
	LoadTime   time.Duration          `json:"load_ns,omitempty"`
	Demand     planner.Demand         `json:"demand,omitzero"`
	// Config is what a load revealed, for a model whose files Berth cannot read.
	Config *tritonclient.ModelConfig `json:"config,omitempty"`
	// Lands lists, by server, the devices that the model takes whichever it is given.
	Lands map[string][]string `json:"lands,omitempty"`
}

func (h *history) measuredAt(revision string) bool {
	for _, f := range h.Footprints {
		if f.Revision == revision {
			return true
		}
	}
	return false
}

func (st *state) historyOf(name string) *history {
	if st.history[name] == nil {
		st.history[name] = new(history)
	}
	return st.history[name]
}

// remember has a model's history saved at once.
func (s *Scheduler) remember(m *model) {
	s.state.unsaved[m.name] = true
	s.saveSoon.send()
}

func (s *Scheduler) keepSaving(ctx context.Context) {
	for s.saveSoon.wait(ctx, saveEvery) {
		s.save(ctx)
	}
}

// save writes the histories that have changed. Serving goes on if it cannot.
func (s *Scheduler) save(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var changes []store.Change
	for name := range s.state.unsaved {
		changes = append(changes, change(historyBucket, name, s.state.history[name]))
	}
	clear(s.state.unsaved)
	if len(changes) == 0 {
		return
	}
	err := s.call(ctx, storeTimeout, func(ctx context.Context) error { return s.opts.Store.Apply(ctx, changes...) })
	if err != nil {
		for _, c := range changes {
			s.state.unsaved[c.Key] = true
		}
		if !s.state.failing && ctx.Err() == nil {
			s.opts.Logger.Error("footprints and demand cannot be stored; check that the state has space and can be written", zap.Error(err))
		}
	}
	s.state.failing = err != nil
}
