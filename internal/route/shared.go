package route

import "time"

// This file is what it takes for gateways on other hosts to keep copies of a route.

// Watcher is an Owner that is told each time its route is opened, closed or relabelled.
type Watcher interface {
	Changed()
}

func (r *Route) changed() {
	if w, ok := r.owner.(Watcher); ok {
		w.Changed()
	}
}

// Change is a route that is new, different or gone, with what a gateway must know of its model.
type Change struct {
	Route   *Route
	Gone    bool
	Loading bool // it comes of a load, and not of an adoption or a drain

	Model, Revision string
	Versions        []string
	Stateful        bool
	SequenceIdle    time.Duration // after which a sequence no longer holds its replica
}

// Server is where the route leads.
func (r *Route) Server() *Server { return r.server }

// Devices returns what SetDevices has set.
func (r *Route) Devices() string { return *r.devices.Load() }

// Join returns a lease even on a closed route. Something else must be holding the replica.
func (r *Route) Join() *Lease {
	r.count.Add(1)
	return &Lease{route: r}
}

// Hold adds to the leases and sequences that other gateways have, or with negative numbers takes from them.
func (r *Route) Hold(leases, sequences int) {
	r.sequences.Add(int64(sequences))
	if n := int64(leases + sequences); n != 0 && r.count.Add(n) == closed {
		r.owner.Drained()
	}
}

// Count adds requests that were routed some other way.
func (s *Set) Count(requests uint64) { s.requests.Add(requests) }

// Released reports whether the lease has ended.
func (l *Lease) Released() bool { return l.released.Load() }
