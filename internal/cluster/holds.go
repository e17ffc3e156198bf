package cluster

import (
	"math"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/route"
)

const (
	// goneAfter is how long a gateway that etcd does not list still counts after its last report.
	goneAfter = 3 * time.Second
	// drift is how much slower than the leader's a gateway's clock may run, from one report to the next.
	drift = 50 * time.Microsecond
)

// follower is a gateway, as its latest report shows it.
type follower struct {
	report
	heardAt time.Time
	began   time.Time               // when its Clock read 0, going by the report that travelled fastest
	grants  map[*route.Lease]uint64 // to their tickets
}

func (h *hub) follower(name string) *follower {
	if h.followers[name] == nil {
		now := time.Now()
		h.followers[name] = &follower{heardAt: now, began: now, grants: map[*route.Lease]uint64{}}
	}
	return h.followers[name]
}

// take puts a report on the books. Every gateway sends them, this one too, so the hub needs no timer.
func (h *hub) take(r report) {
	f, now := h.follower(r.Gateway), time.Now()
	if r.Clock < f.Clock {
		return // it was given up on, and overtaken
	}
	f.report, f.heardAt = r, now
	f.began = f.began.Add(drift)
	if began := now.Add(-r.Clock); began.Before(f.began) {
		f.began = began
	}
	for name := range r.Busy {
		if e := h.models[name]; e != nil {
			h.active[e] = true
		}
	}
	for _, step := range r.Steps {
		if e := h.models[step.Model]; e != nil {
			h.note(e, step, f.began.Add(step.Clock))
		}
	}
	for name, f := range h.followers {
		if now.Sub(f.heardAt) > goneAfter && !slices.Contains(*h.members.Load(), name) {
			f.release(nil, math.MaxUint64)
			delete(h.followers, name)
		}
	}
	seen := h.seenByAll()
	for e := range h.active {
		h.review(e, seen)
	}
	// Only now, since the gateway's own leases, which have just been counted, take over from these.
	f.release(r.Tickets, r.LastTicket)
	h.reported.flash()
}

// release ends the grants whose tickets are over: those up to last that are not open.
func (f *follower) release(open map[uint64]bool, last uint64) {
	for lease, ticket := range f.grants {
		if ticket <= last && !open[ticket] {
			lease.Release()
			delete(f.grants, lease)
		}
	}
}

// seenByAll is the latest version that every live gateway has applied.
func (h *hub) seenByAll() uint64 {
	members := *h.members.Load()
	// A list without the leader itself is out of date.
	if !slices.Contains(members, h.self) || slices.ContainsFunc(members, func(name string) bool { return h.followers[name] == nil }) {
		return 0
	}
	seen := h.mark.Version
	for _, f := range h.followers {
		seen = min(seen, f.Seen.Version)
	}
	return seen
}

// review sets the holds on a model's routes to what the gateways have, or may have.
func (h *hub) review(e *entry, seen uint64) {
	sequences := h.reviewSequences(e, seen)
	active := len(e.sequences) > 0 || e.view != nil && e.view.Unsettled
	for _, r := range e.routes {
		leases := 0
		for _, f := range h.followers {
			leases += f.Busy[e.name][r.Server]
		}
		if !r.Open && seen < r.ClosedAt {
			leases = max(leases, 1)
		}
		r.hold(leases, sequences[r.Server])
		active = active || leases > 0
	}
	if active {
		h.active[e] = true
	} else {
		delete(h.active, e)
	}
}

func (r *held) hold(leases, sequences int) {
	r.route.Hold(leases-r.leases, sequences-r.sequences)
	r.leases, r.sequences = leases, sequences
}
