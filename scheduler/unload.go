package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/units"
	"github.com/berth-gateway/berth/tritonclient"
)

const (
	// unloadPoll is how often the index and the memory are read while an unload ends.
	unloadPoll = 50 * time.Millisecond
	// shunTime is how long, at the least, a replica that would not drain is left alone.
	shunTime = 5 * time.Second
)

// removable reports whether a removal may claim the replica and its users now.
func (r *replica) removable(now time.Time) bool {
	return r.link.explicit && r.link.server.health == api.Healthy && r.settled(now) &&
		!slices.ContainsFunc(r.users(), func(u *replica) bool { return !u.settled(now) })
}

// retire removes replicas of one server, with their users, for a reason other than making room for a load.
func (s *Scheduler) retire(replicas []*replica, why string) {
	first := replicas[0]
	plan := first.plan(api.Evict, first.shares[0].device, fmt.Sprintf("evict %s from %s", first.model.name, deviceIDs(first.devices())))
	plan.Reason = why
	var victims []*replica
	claim := func(r *replica, why string) {
		if !r.claimed {
			r.claimed = true
			r.shut()
			victims = append(victims, r)
			plan.Evict = append(plan.Evict, api.Eviction{Model: r.model.name, Device: deviceIDs(r.devices()), Bytes: r.bytes(), Reason: why})
		}
	}
	for _, r := range replicas {
		claim(r, why)
	}
	for _, r := range replicas {
		for _, user := range r.users() {
			claim(user, "it needs "+r.model.name+", which is leaving")
		}
	}
	s.spawn(func() { s.remove(first.link, victims, plan) })
}

// remove drains and unloads claimed replicas, all or none, and reports which.
func (s *Scheduler) remove(l *link, victims []*replica, plan *api.Plan) bool {
	if !s.drain(l, victims) {
		for _, r := range victims {
			r.claimed = false
		}
		reopen(victims)
		return false
	}
	s.unload(l, victims, plan)
	return !slices.ContainsFunc(victims, func(r *replica) bool { return !r.gone })
}

// drain shuts replicas, and reports whether their requests and sequences ended in time. It cancels none.
func (s *Scheduler) drain(l *link, replicas []*replica) bool {
	var limit time.Duration
	for _, r := range replicas {
		r.shut()
		limit = max(limit, r.model.policy.Timeouts.Drain)
	}
	busy := func(r *replica) bool { return !r.gone && !r.route.Idle() }
	if s.awaitFor(l.ctx, limit, func() bool { return !slices.ContainsFunc(replicas, busy) }) {
		return true
	}
	for _, r := range replicas {
		if busy(r) && l.ctx.Err() == nil {
			r.outlasted = time.Now()
			s.events.Add(r.event(api.EventWarning, fmt.Sprintf("it stays, since %d requests and %d sequences outlasted timeouts.drain of %s",
				r.route.InFlight(), r.route.Sequences(), units.Duration(limit)), nil))
		}
	}
	return false
}

func reopen(replicas []*replica) {
	for _, r := range replicas {
		if r.state == api.ReplicaDraining && !r.claimed {
			r.open()
		}
	}
}

// unload takes shut replicas out of their server, and waits for their memory.
func (s *Scheduler) unload(l *link, victims []*replica, plan *api.Plan) {
	victims = slices.DeleteFunc(slices.Clone(victims), func(r *replica) bool { return r.gone })
	// A user needs all that its parts need, and more, so this puts users first.
	slices.SortStableFunc(victims, func(a, b *replica) int { return cmp.Compare(len(b.needs), len(a.needs)) })
	var devices []*device
	for _, r := range victims {
		devices = append(devices, r.devices()...)
	}
	t := s.takeTurn(l, devices, true)
	defer t.end()

	for _, r := range victims {
		r.state = api.ReplicaUnloading
		// If the call fails, the index will not show its end, and that is handled.
		_ = s.call(l.ctx, r.model.policy.Timeouts.Unload, func(ctx context.Context) error { return l.conn.Unload(ctx, r.model.name) })
	}
	victims = s.awaitUnloaded(l, victims)
	if l.ctx.Err() != nil {
		return
	}
	s.awaitMemory(t, victims)
	for _, r := range victims {
		if i := slices.IndexFunc(plan.Evict, func(e api.Eviction) bool { return e.Model == r.model.name }); i >= 0 && !r.gone {
			event := r.event(api.EventEviction, plan.Evict[i].Reason, plan)
			event.DurationMs = time.Since(t.begun).Milliseconds()
			s.events.Add(event)
		}
		r.drop()
	}
	for _, d := range devices {
		d.balance()
	}
}

// awaitUnloaded returns the victims whose every version has become unavailable in time. The others are stuck.
func (s *Scheduler) awaitUnloaded(l *link, victims []*replica) (unloaded []*replica) {
	begun, waiting := time.Now(), slices.Clone(victims)
	isVictim := func(name string) bool {
		return slices.ContainsFunc(victims, func(r *replica) bool { return r.model.name == name })
	}
	for len(waiting) > 0 && l.ctx.Err() == nil {
		index, err := s.index(l, isVictim)
		waiting = slices.DeleteFunc(waiting, func(r *replica) bool {
			switch limit := r.model.policy.Timeouts.Unload; {
			case err == nil && (index[r.model.name] == tritonclient.StateUnavailable || index[r.model.name] == ""):
				unloaded = append(unloaded, r)
			case r.dead:
				l.foreign[r.model.name] = transition{state: tritonclient.StateUnloading} // long ago, so that no load waits for it
				unloaded = append(unloaded, r)
			case time.Since(begun) >= limit && !r.gone:
				s.events.Add(r.event(api.EventFailure, fmt.Sprintf(
					"its unload had not ended after %s; look for a finalize that hangs, or a client that calls its Triton directly", units.Duration(limit)), nil))
				s.strand(r, true)
			default:
				return r.gone
			}
			return true
		})
		if len(waiting) > 0 {
			s.pause(l.ctx, max(unloadPoll, time.Since(begun)/20))
		}
	}
	return unloaded
}
