package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/planner"
	"github.com/berth-gateway/berth/internal/store"
	"github.com/berth-gateway/berth/tritonclient"
)

// The store's buckets. Their values are JSON, and every later release must read them.
const (
	settingsBucket = "settings" // by model
	historyBucket  = "history"  // by model
	drainedBucket  = "drained"  // by device
)

const (
	// saveEvery bounds the demand that a crash forgets. All else is saved as it changes.
	saveEvery    = 10 * time.Second
	storeTimeout = 10 * time.Second
)

// settings is what admin calls have set for a model. A nil field leaves the config file's.
type settings struct {
	Off         bool           `json:"off,omitempty"`
	Memory      *int64         `json:"memory_bytes,omitempty"`
	Pinned      *bool          `json:"pinned,omitempty"`
	Priority    *int           `json:"priority,omitempty"`
	MinReplicas *int           `json:"min_replicas,omitempty"`
	IdleTTL     *time.Duration `json:"idle_ttl_ns,omitempty"`
	Device      string         `json:"device,omitempty"` // where it goes while it is pinned
	Upload      *upload        `json:"upload,omitempty"`
}

// upload is the config, and perhaps the files, that came with a load call.
type upload struct {
	Revision string                    `json:"revision"`
	Config   *tritonclient.ModelConfig `json:"config"`
	Files    map[string][]byte         `json:"files,omitempty"`
}

// over lays the settings over the config file's, and fills in the defaults.
func (set settings) over(c config.Model, defaults config.Timeouts) config.Model {
	c.Memory = *cmp.Or(set.Memory, &c.Memory)
	c.Pinned = *cmp.Or(set.Pinned, &c.Pinned)
	c.Priority = *cmp.Or(set.Priority, &c.Priority)
	c.MinReplicas = *cmp.Or(set.MinReplicas, &c.MinReplicas)
	c.IdleTTL = *cmp.Or(set.IdleTTL, &c.IdleTTL)
	c.MaxReplicas = max(c.MaxReplicas, c.MinReplicas, 1)
	c.Timeouts = config.Timeouts{
		Load:     cmp.Or(c.Timeouts.Load, defaults.Load),
		ColdWait: cmp.Or(c.Timeouts.ColdWait, defaults.ColdWait),
		Drain:    cmp.Or(c.Timeouts.Drain, defaults.Drain),
		Unload:   cmp.Or(c.Timeouts.Unload, defaults.Unload),
	}
	return c
}

// history is what Berth has learned of a model.
type history struct {
	Footprints map[string]measurement `json:"footprints,omitempty"` // by device type
	LoadTime   time.Duration          `json:"load_ns,omitempty"`
	Demand     planner.Demand         `json:"demand,omitzero"`
	// Config is what a load revealed, for a model whose files Berth cannot read.
	Config *tritonclient.ModelConfig `json:"config,omitempty"`
	// Lands lists, by server, the devices that the model takes whichever it is given.
	Lands map[string][]string `json:"lands,omitempty"`

	unsaved bool
}

func (h *history) measuredAt(revision string) bool {
	for _, f := range h.Footprints {
		if f.Revision == revision {
			return true
		}
	}
	return false
}

// state is all that is stored. It covers models and devices that are absent just now, too.
type state struct {
	settings map[string]settings
	history  map[string]*history
	drained  map[string]bool
	failing  bool // the last save failed, and that has been logged
}

func (st *state) read(ctx context.Context, from store.Store) (err error) {
	if st.settings, err = readBucket[settings](ctx, from, settingsBucket); err != nil {
		return err
	}
	if st.history, err = readBucket[*history](ctx, from, historyBucket); err != nil {
		return err
	}
	st.drained, err = readBucket[bool](ctx, from, drainedBucket)
	return err
}

func readBucket[T any](ctx context.Context, from store.Store, bucket string) (map[string]T, error) {
	stored, err := from.List(ctx, bucket)
	if err != nil {
		return nil, fmt.Errorf("read the stored %s: %w", bucket, err)
	}
	values := make(map[string]T, len(stored))
	for key, data := range stored {
		var value T
		if err := json.Unmarshal(data, &value); err != nil {
			return nil, fmt.Errorf("the stored %s of %q is damaged: %w; restore the state from a back-up, or move it away to start afresh", bucket, key, err)
		}
		values[key] = value
	}
	return values, nil
}

func (st *state) historyOf(name string) *history {
	if st.history[name] == nil {
		st.history[name] = new(history)
	}
	return st.history[name]
}

// change encodes a value for the store. The zero value deletes.
func change[T comparable](bucket, key string, value T) store.Change {
	c := store.Change{Bucket: bucket, Key: key}
	if value != *new(T) {
		c.Value, _ = json.Marshal(value) // the stored types always encode
	}
	return c
}

// persist stores an admin's change before it takes effect, even if the caller hangs up.
func (s *Scheduler) persist(ctx context.Context, c store.Change) error {
	err := s.call(context.WithoutCancel(ctx), storeTimeout, func(ctx context.Context) error { return s.opts.Store.Apply(ctx, c) })
	if err != nil {
		return &api.Error{Code: api.CodeInternal, Message: fmt.Sprintf(
			"nothing was changed, since the change could not be stored: %v; check that the state has space and can be written", err)}
	}
	return nil
}

// set stores a model's settings, and then puts them in force.
func (s *Scheduler) set(ctx context.Context, m *model, set settings) error {
	if set == m.settings {
		return nil
	}
	if err := s.persist(ctx, change(settingsBucket, m.name, set)); err != nil {
		return err
	}
	s.state.settings[m.name], m.settings = set, set
	s.derive(m)
	s.rebook(m)
	return nil
}

// remember has a model's history saved at once.
func (s *Scheduler) remember(m *model) {
	m.history.unsaved = true
	s.saveSoon.send()
}

func (s *Scheduler) keepSaving(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.saveSoon:
		case <-time.After(saveEvery):
		}
		s.save(ctx)
	}
}

// save writes the histories that have changed. Serving goes on if it cannot.
func (s *Scheduler) save(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var changes []store.Change
	for name, h := range s.state.history {
		if h.unsaved {
			changes, h.unsaved = append(changes, change(historyBucket, name, h)), false
		}
	}
	if len(changes) == 0 {
		return
	}
	err := s.call(ctx, storeTimeout, func(ctx context.Context) error { return s.opts.Store.Apply(ctx, changes...) })
	if err != nil {
		for _, c := range changes {
			s.state.history[c.Key].unsaved = true
		}
		if !s.state.failing && ctx.Err() == nil {
			s.opts.Logger.Error("footprints and demand cannot be stored; check that the state has space and can be written", zap.Error(err))
		}
	}
	s.state.failing = err != nil
}
