package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/units"
	"github.com/berth-gateway/berth/scheduler/internal/pin"
)

// gain is how much more of a device some models hold than when a turn began.
type gain struct {
	known  bool
	worker int64 // in their own processes
	inner  int64 // in the server's process, or on the device as a whole
}

func (g gain) total() int64 { return g.worker + g.inner }

// itemized reports whether a reading tells the server's processes from others'. In a
// container it often lists processes that match none of ours.
func itemized(u fleet.Usage) bool { return u.Known && u.Itemized && u.Own > 0 }

// inner is the server's memory outside its models' own processes.
func inner(u fleet.Usage) int64 {
	n := u.Own
	for _, bytes := range u.Workers {
		n -= bytes
	}
	return n
}

// gained compares d's last reading with the one that the turn began on. Figures by process
// are good whatever else went on. Others count only if the turn had the device to itself.
func (t *turn) gained(d *device, replicas ...*replica) (g gain) {
	before, after := t.before[d.ordinal], d.usage
	alone := before.Known && !t.disturbed[d.ordinal]
	switch {
	case !d.current():
	case after.Itemized && (itemized(after) || itemized(before)) && (before.Itemized || !alone):
		for _, r := range replicas {
			g.worker += after.Workers[r.model.name] - before.Workers[r.model.name]
		}
		if alone {
			g.inner = inner(after) - inner(before)
		}
		g.known = alone || g.worker != 0
	case alone:
		g = gain{known: true, inner: before.Free - after.Free}
	}
	return g
}

// settle turns a finished load's reservations into bookings, at their measured size if there is one.
func (s *Scheduler) settle(l *load, t *turn) {
	r, m, done := l.replica, l.replica.model, time.Now()
	s.reread(r.link)
	if r.gone {
		return
	}
	for _, d := range r.link.server.devices {
		d.changedAt = latest(d.changedAt, done)
	}
	if l.fresh && !m.ensemble() {
		s.followStray(r, t)
		s.measure(r, t)
	}
	for _, sh := range r.shares {
		reserved := sh.reserved
		if !l.fresh && reserved > 0 {
			sh.measured, sh.worker, sh.inner = false, 0, 0
		}
		if sh.book(); !sh.measured && reserved > 0 {
			sh.bytes = min(sh.bytes, reserved) // the plan may have squeezed its estimate
		}
		sh.reserved, sh.started = 0, false
		sh.device.balance()
		if d := sh.device; len(d.shares) == 1 && d.usage.Free >= 0 {
			d.hadReserve = false // evicting the only model to regain the reserve would gain nothing
		}
	}
	r.link.backends[m.backend()] = true
	s.describe(m, r.shares[0].device)
	if d := r.shares[0].device; d.Kind == fleet.Declared && m.policy.Memory == 0 && m.files == nil && !m.ensemble() {
		s.warn(m, "blind", fmt.Sprintf("its size can be neither read nor measured, so it counts as %s; set its `memory`", units.Bytes(r.bytes())))
	}
}

func (s *Scheduler) measure(r *replica, t *turn) {
	m := r.model
	first := !r.link.backends[m.backend()]
	var largest *share
	for _, sh := range r.shares {
		d := sh.device
		if t.before[d.ordinal].Workers[m.name] > 0 {
			continue // an earlier copy's memory would be taken off this one's
		}
		g := t.gained(d, r)
		if !g.known || g.total() < -noise || g.total() < mib && !d.usage.Itemized {
			continue // not to be told from a disturbance
		}
		g.inner = max(g.inner, 0)
		// In host RAM, what the server grows by beside a worker is its own pools and buffers.
		if (first || d.Kind == fleet.CPU) && g.worker > 0 {
			d.overhead, g.inner = d.overhead+g.inner, 0
		}
		sh.measured, sh.worker, sh.inner, sh.first = true, max(g.worker, 0), g.inner, first && g.worker == 0
		if largest == nil || sh.actual() > largest.actual() {
			largest = sh
		}
	}
	if largest == nil {
		return
	}
	short := &m.failure.shortage
	short.raised = min(short.raised, largest.actual())
	s.record(largest, true)
	if _, onGPU := pin.Instances(m.config()); largest.actual() < mib && largest.device.Kind == fleet.GPU && onGPU > 0 && m.backend() != "python" {
		s.warn(m, "cpu", "it took no memory on its GPU, so it seems to have fallen back to the CPU; Triton's log may say why")
	}
}

// followStray moves a replica's shares to where its memory really landed.
func (s *Scheduler) followStray(r *replica, t *turn) {
	srv := r.link.server
	var given, taken int64
	gains := map[*device]gain{}
	for _, d := range srv.devices {
		if gains[d] = t.gained(d, r); r.shareOn(d) != nil {
			given = max(given, gains[d].total())
		}
	}
	var landed []*device
	for _, d := range srv.devices {
		g := gains[d]
		// A CUDA context on every GPU is not a landing, nor is a rise that another process could have caused.
		certain := itemized(d.usage) || given < noise
		switch {
		case r.shareOn(d) != nil && (!g.known || g.total() >= noise):
			landed = append(landed, d)
		case r.shareOn(d) == nil && g.known && certain && g.total() >= max(noise, given/2):
			landed, taken = append(landed, d), taken+g.total()
		}
	}
	if taken == 0 {
		return
	}
	m := r.model
	s.warn(m, "stray", fmt.Sprintf("it ignored its device: it was given %s, and took %s on %s; make it use model_instance_device_id",
		deviceIDs(r.devices()), units.Bytes(taken), deviceIDs(slices.DeleteFunc(slices.Clone(landed), func(d *device) bool { return r.shareOn(d) != nil }))))
	r.keepOnly(landed)
	r.fixed = true
	if m.history.Lands == nil {
		m.history.Lands = map[string][]string{}
	}
	m.history.Lands[srv.Name] = nil
	for _, d := range landed {
		m.history.Lands[srv.Name] = append(m.history.Lands[srv.Name], d.ID)
	}
	s.remember(m)
}
