package route

import (
	"context"
	"sync/atomic"
	"time"
)

// Lease is a request's hold on a replica, which is not unloaded until it is released.
type Lease struct {
	// Waited is how long the request waited for a load.
	Waited time.Duration

	route    *Route
	sequence *sequence
	released atomic.Bool
}

// Release ends the lease. Later calls do nothing.
func (l *Lease) Release() {
	if l.released.Swap(true) {
		return
	}
	if l.sequence != nil {
		l.sequence.endStep()
	}
	l.route.leave()
}

// Route identifies the replica.
func (l *Lease) Route() *Route { return l.route }

// Server is where to send the request.
func (l *Lease) Server() *Server { return l.route.server }

// Devices lists, with commas, the IDs of the devices that may run the request.
func (l *Lease) Devices() string { return *l.route.devices.Load() }

// Leaving is closed when the replica begins to drain. An open gRPC stream keeps
// its models in Triton's memory, so whoever has one must then close it.
func (l *Lease) Leaving() <-chan struct{} { return *l.route.leaving.Load() }

// Report tells of a fault. Once it returns, a replica or server that is really
// broken is given to no request. It may be called after Release.
func (l *Lease) Report(ctx context.Context, fault Fault) { l.route.owner.Report(ctx, fault) }
