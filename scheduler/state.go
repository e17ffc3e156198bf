package scheduler

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/store"
)

// The store's buckets. Their values are JSON, and every later release must read them.
const (
	settingsBucket = "settings" // by model
	historyBucket  = "history"  // by model
	drainedBucket  = "drained"  // by device
)

const storeTimeout = 10 * time.Second

// state is all that is stored. It covers models and devices that are absent just now, too.
type state struct {
	settings map[string]settings
	history  map[string]*history
	drained  map[string]bool
	unsaved  map[string]bool // the models whose history has changed
	failing  bool            // the last save failed, and that has been logged
}

func (st *state) read(ctx context.Context, from store.Store) (err error) {
	st.unsaved = map[string]bool{}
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
