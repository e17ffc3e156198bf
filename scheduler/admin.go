package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
)

// Unload turns a model off until a call loads it, and frees its memory. With dependents,
// parts that nothing else uses are evicted too. Requests under way are served first.
func (s *Scheduler) Unload(ctx context.Context, name string, dependents bool) (api.Model, error) {
	return s.free(ctx, name, func(m *model) error {
		set := m.settings
		set.Off, set.Upload = true, nil
		if m.uploaded() && m.files == nil {
			set = settings{} // nothing is left of it
		}
		replicas := s.withParts(m, dependents)
		if err := s.set(ctx, m, set); err != nil {
			return err
		}
		m.turnOff()
		if err := s.clear(ctx, replicas, "it was unloaded by a call"); err != nil && ctx.Err() != nil {
			return err // if it is only busy, it is off all the same, and leaves when its requests end
		}
		if m.history.Config != nil && len(m.replicas) == 0 {
			m.history.Config = nil // the next load reads the server's own, which may have changed
			s.derive(m)
			s.remember(m)
		}
		return nil
	})
}

func (m *model) turnOff() {
	for _, r := range m.replicas {
		r.route.Close()
	}
	m.refuse(m.off(m))
}

// Evict frees a model's memory, and that of parts that nothing else uses. The next request loads it again.
func (s *Scheduler) Evict(ctx context.Context, name string) (api.Model, error) {
	return s.free(ctx, name, func(m *model) error {
		s.observe(m, time.Now())
		m.dormant, m.missedUntil = true, time.Time{}
		return s.clear(ctx, s.withParts(m, true), "it was evicted by a call")
	})
}

// free runs an admin call that takes a model out of its servers.
func (s *Scheduler) free(ctx context.Context, name string, do func(*model) error) (api.Model, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m, err := s.find(ctx, name, lookAgain)
	if err == nil {
		err = s.reserveCall(ctx, m)
	}
	if err != nil {
		return api.Model{}, err
	}
	defer s.endCall(m)
	for _, r := range m.replicas {
		if !r.link.explicit {
			return api.Model{}, invalid("model '%s' cannot be unloaded: %s", name, notExplicit(r.link.server))
		}
	}
	if err := do(m); err != nil {
		return api.Model{}, err
	}
	return s.status(m, time.Now()), nil
}

// withParts lists the model's replicas and, if asked, those of its parts that are there only for it.
func (s *Scheduler) withParts(m *model, parts bool) []*replica {
	replicas := slices.Clone(m.replicas)
	for _, r := range m.replicas {
		for _, part := range slices.Backward(r.needs) {
			p := r.link.replicas[part]
			if parts && p != nil && !p.held() && part.traffic.lastUsed.Before(p.since) &&
				!slices.ContainsFunc(p.users(), func(u *replica) bool { return !slices.Contains(replicas, u) }) {
				replicas = append(replicas, p)
			}
		}
	}
	return replicas
}

// clear retires replicas as soon as each can be, and waits until they are gone.
func (s *Scheduler) clear(ctx context.Context, replicas []*replica, why string) error {
	begun := time.Now()
	var stays *replica
	ended := s.await(ctx, func() bool {
		replicas = slices.DeleteFunc(replicas, func(r *replica) bool { return r.gone })
		ready := map[*link][]*replica{}
		for _, r := range replicas {
			if r.outstays(begun) {
				stays = r
			} else if r.removable(time.Now()) {
				ready[r.link] = append(ready[r.link], r)
			}
		}
		if stays == nil {
			for _, list := range ready {
				s.retire(list, why)
			}
		}
		return stays != nil || len(replicas) == 0
	})
	switch {
	case !ended:
		return interrupted(ctx)
	case stays != nil:
		return stays.stayed()
	}
	return nil
}

// outstays reports whether a try at removing the replica has failed since then.
func (r *replica) outstays(since time.Time) bool {
	failed := func(r *replica) bool { return r.stuck || r.outlasted.After(since) && !r.claimed }
	return failed(r) || slices.ContainsFunc(r.users(), failed)
}

func (r *replica) stayed() error {
	why := "its requests or sequences outlasted timeouts.drain; try again when they have ended"
	if r.stuck {
		why = "its load or unload hangs in Triton, and ends when that is restarted"
	}
	return r.stillOn(deviceIDs(r.devices()), why)
}

func (r *replica) stillOn(devices, why string) error {
	return &api.Error{Code: api.CodeBusy, RetryAfter: shunTime, Message: fmt.Sprintf("model '%s' is still on %s: %s", r.model.name, devices, why)}
}

// reserveCall has admin calls on one model take turns.
func (s *Scheduler) reserveCall(ctx context.Context, m *model) error {
	if !s.await(ctx, func() bool { return !m.calling }) {
		return interrupted(ctx)
	}
	if s.models[m.name] != m {
		return s.unknown(m.name)
	}
	m.calling = true
	return nil
}

func (s *Scheduler) endCall(m *model) {
	m.calling = false
	s.wake.send()
}
