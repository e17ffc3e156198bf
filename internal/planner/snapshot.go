// Package planner decides where a model goes and who makes room for it. It is
// pure: no clock, no I/O and no state, so the scheduler and `berth replay` get
// the same answer from the same snapshot.
//
// Place takes the device with the most room that fits. If none fits it finds,
// for each device, the replicas least worth their memory, and picks the device
// where they cost least. It names victims only if the model will then fit.
//
// To serve several waiters in order, Place each in turn and Apply its plan to
// the snapshot, also when the outcome is to wait: later ones then get only what
// earlier ones do not need, and so none starves.
package planner

import (
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
)

// Snapshot is the devices at one moment.
type Snapshot struct {
	Now     time.Time
	Devices []Device // ties go to the earlier one
}

// Device is one pool of memory.
type Device struct {
	ID       string
	Server   string
	Capacity int64 // the most that it could ever offer
	Room     int64 // what it offers once the evictions already decided are over
	Slow     bool  // a load there is overdue, so it is tried last
	Replicas []Replica
}

// Replica is a model that holds memory on a device.
type Replica struct {
	Model     string
	Device    string
	Bytes     int64
	Worth     float64   // what evicting it would cost; see Demand.Worth
	Priority  int       // lower ones leave first
	Held      bool      // it may not be evicted
	Busy      bool      // it has requests or open sequences
	Loading   bool      // it may be evicted only once it has loaded
	NotBefore time.Time // the end of its minimum stay
	Users     []Replica // all that need it, directly or not; they would leave with it
}

// Request asks for one more replica of a model.
type Request struct {
	// Parts are the models that must share a server, each after those that it
	// needs, so the requested model is last. The others count only on servers
	// that lack them.
	Parts []Part
	// Pack prefers the fullest device that fits to the emptiest.
	Pack bool
	// Vetoes rules devices out, by ID.
	Vetoes map[string]Veto
	// Budget, if set, marks a load that nobody waits for. It evicts only idle
	// replicas, and only if together they are worth less than this.
	Budget *float64
}

// Part is one model of a request.
type Part struct {
	Model     string
	Footprint func(device string) Footprint
}

// Footprint is the memory that a replica needs.
type Footprint struct {
	Bytes int64
	// Floor is the least that an estimate could turn out to be, or 0 if Bytes
	// is sure. A model is not refused on a guess that an emptied device may disprove.
	Floor  int64
	Source api.Source
}

// Veto is why a device may not take a request.
type Veto struct {
	Reason  string
	Passing bool // it will end by itself, so the request should wait
}

// Apply books a plan whose outcome is Place or Wait, as if it were under way.
func (s *Snapshot) Apply(plan api.Plan) {
	if len(plan.Load) == 0 {
		return
	}
	for i := range s.Devices {
		if s.Devices[i].Server == plan.Server {
			s.Devices[i].apply(plan)
		}
	}
}

func (d *Device) apply(plan api.Plan) {
	before := d.Room
	kept := make([]Replica, 0, len(d.Replicas)+len(plan.Load))
	for _, r := range d.Replicas {
		if slices.ContainsFunc(plan.Evict, func(e api.Eviction) bool { return e.Model == r.Model }) {
			d.Room += r.Bytes
		} else {
			kept = append(kept, r)
		}
	}
	for _, load := range plan.Load {
		if load.Device == d.ID {
			d.Room -= load.Bytes
			kept = append(kept, Replica{Model: load.Model, Device: d.ID, Bytes: load.Bytes, Loading: true})
		}
	}
	d.Replicas = kept

	// A waiting plan has evicted nobody yet, so its surplus is only to come. Under the
	// model's own name it would be out of reach for those who need that model.
	if surplus := d.Room - before; plan.Outcome == api.Wait && surplus > 0 {
		d.Room = before
		d.Replicas = append(d.Replicas, Replica{Model: "the spare room of " + plan.Model, Device: d.ID, Bytes: surplus, Loading: true})
	}
}
