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

	begun := time.Now()
	stays := func(sh *share) bool { return sh.replica.outstays(begun) }
	if !s.await(ctx, func() bool { return !d.draining || len(d.shares) == 0 || slices.ContainsFunc(d.shares, stays) }) {
		return api.Device{}, interrupted(ctx)
	}
	if i := slices.IndexFunc(d.shares, stays); i >= 0 && d.draining {
		return api.Device{}, d.shares[i].replica.stayed()
	}
	return d.status(), nil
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
