package scheduler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-gateway/berth/internal/api"
)

// Drain moves a device's models elsewhere, and returns once it is empty. It takes no
// more until the drain is undone, across restarts too.
func (s *Scheduler) Drain(ctx context.Context, id string, undo bool) (api.Device, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d, err := s.findDevice(id)
	if err != nil {
		return api.Device{}, err
	}
	if l := d.server.link; l != nil && !l.explicit && !undo {
		return api.Device{}, invalid("device %s cannot be drained: %s", d.ID, notExplicit(d.server))
	}
	// One at a time, so that the store and the device end up alike.
	if !s.await(ctx, func() bool { return !d.storing }) {
		return api.Device{}, interrupted(ctx)
	}
	d.storing = true
	err = s.persist(ctx, change(drainedBucket, d.ID, !undo))
	d.storing = false
	s.wake.send()
	if err != nil {
		return api.Device{}, err
	}
	d.draining, s.state.drained[d.ID] = !undo, !undo
	for _, m := range s.models {
		m.stranded, m.retryAt = false, time.Time{}
	}

	if err := s.awaitEmpty(ctx, d); err != nil {
		return api.Device{}, err
	}
	return d.status(), nil
}

// awaitEmpty waits until a device that is being drained is empty, or one of its replicas has shown that it stays.
func (s *Scheduler) awaitEmpty(ctx context.Context, d *device) (err error) {
	begun := time.Now()
	stays := func(sh *share) bool {
		switch r := sh.replica; {
		case r.outstays(begun):
			err = r.stayed()
		case !r.shrinkFailed.Before(begun):
			err = r.stillOn(d.ID, "it is on other GPUs of that server too, and the load that would take it off this one "+
				"cannot be done; mend what `berth explain` shows, or evict it")
		}
		return err != nil
	}
	if !s.await(ctx, func() bool { return !d.draining || len(d.shares) == 0 || slices.ContainsFunc(d.shares, stays) }) {
		return interrupted(ctx)
	}
	return err
}

// findDevice takes an ID, a prefix that only one ID has, or the name of a server with one device.
func (s *Scheduler) findDevice(id string) (*device, error) {
	if d := s.devices[id]; d != nil {
		return d, nil
	}
	var matches []*device
	ids := slices.Sorted(maps.Keys(s.devices))
	for _, known := range ids {
		d := s.devices[known]
		if d.server.Name == id && len(d.server.devices) == 1 {
			return d, nil
		}
		if id != "" && strings.HasPrefix(strings.ToLower(known), strings.ToLower(id)) {
			matches = append(matches, d)
		}
	}
	switch len(matches) {
	case 1:
		return matches[0], nil
	case 0:
		return nil, &api.Error{Code: api.CodeUnknownDevice, Message: fmt.Sprintf(
			"there is no device %q; name one of %s", id, strings.Join(ids[:min(len(ids), 16)], ", "))}
	}
	return nil, invalid("%q could be any of %d devices, such as %s; give more of its ID", id, len(matches), deviceIDs(matches[:2]))
}
