// Package route is a warm request's way to a replica: a look-up and an atomic
// count, with no lock, channel or I/O. The scheduler opens and closes routes,
// and the proxy holds leases on them.
package route

import (
	"context"
	"crypto/tls"
	"sync/atomic"
)

// Server is one run of a Triton. A restart gives a new Server, so the pointer
// can key whatever belongs to that run, such as connections.
type Server struct {
	Name                string
	HTTP, GRPC, Metrics string // host:port; Metrics may be ""
	TLS                 *tls.Config
	Managed             bool
	Local               bool // it shares this host's memory
	Devices             []string
}

// Observer is told of servers and replicas before any request is routed to them.
type Observer interface {
	ServerUp(ctx context.Context, server *Server)
	ServerDown(server *Server)
	Loaded(ctx context.Context, server *Server, model string)
}

// Fault is what a reply, or the lack of one, said about a replica.
type Fault int

// The faults that a lease can report.
const (
	NotLoaded   Fault = iota + 1 // the server does not know the model
	WorkerDied                   // its Python worker is gone
	Unreachable                  // the connection failed
	OutOfMemory                  // it ran out of memory while serving
)

// Owner is whoever keeps a route.
type Owner interface {
	// Drained is called, perhaps more than once, when a closed route has no lease. It must not block.
	Drained()
	// Report returns once a fault has been checked and acted on.
	Report(ctx context.Context, fault Fault)
}

// closed is the bit of Route.count that shuts the door. Sharing a word with the
// count makes admitting and draining one atomic step.
const closed = 1 << 62

// Route leads to one model on one server. One goroutine at a time may open, close or
// relabel it; all else is safe for concurrent use.
type Route struct {
	server *Server
	owner  Owner

	count     atomic.Int64 // leases and open sequences
	sequences atomic.Int64
	devices   atomic.Pointer[string]
	leaving   atomic.Pointer[chan struct{}]
}

// New returns a closed route.
func New(server *Server, owner Owner) *Route {
	r := &Route{server: server, owner: owner}
	left := make(chan struct{})
	close(left)
	r.leaving.Store(&left)
	r.count.Store(closed)
	r.devices.Store(new(""))
	return r
}

// Open lets requests in.
func (r *Route) Open() {
	if !r.IsOpen() {
		leaving := make(chan struct{})
		r.leaving.Store(&leaving)
		r.count.And(^closed)
		r.changed()
	}
}

// Close turns away new requests and sequences. Open sequences go on.
func (r *Route) Close() {
	if r.count.Or(closed)&closed == 0 {
		close(*r.leaving.Load())
	}
	r.changed()
}

// IsOpen reports whether the route takes new requests.
func (r *Route) IsOpen() bool { return r.count.Load()&closed == 0 }

// Idle reports whether there is no lease and no open sequence. A closed route that is idle stays so.
func (r *Route) Idle() bool { return r.load() == 0 }

// InFlight is the number of leases.
func (r *Route) InFlight() int { return int(max(r.load()-r.sequences.Load(), 0)) }

// Sequences is the number of open sequences.
func (r *Route) Sequences() int { return int(r.sequences.Load()) }

// SetDevices sets what Lease.Devices returns.
func (r *Route) SetDevices(ids string) {
	r.devices.Store(&ids)
	r.changed()
}

// Lease returns a lease, or nil if the route is closed.
func (r *Route) Lease() *Lease {
	if r.count.Add(1)&closed != 0 {
		r.leave()
		return nil
	}
	return &Lease{route: r}
}

func (r *Route) load() int64 { return r.count.Load() &^ closed }

func (r *Route) leave() {
	if r.count.Add(-1) == closed {
		r.owner.Drained()
	}
}
