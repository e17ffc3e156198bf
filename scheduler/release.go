package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/units"
)

// How long memory may take to come back: that which was measured, and that which was only guessed.
const (
	releaseTime        = 3 * time.Second
	guessedReleaseTime = 500 * time.Millisecond
)

// awaitMemory waits until the victims' memory is back, and books what does not come as leaked.
func (s *Scheduler) awaitMemory(t *turn, victims []*replica) {
	l, begun := t.link, time.Now()
	for _, d := range t.devices {
		d.changedAt = begun
	}
	for {
		s.reread(l)
		waited := time.Since(begun)
		if l.ctx.Err() != nil {
			return
		}
		if !slices.ContainsFunc(l.server.devices, func(d *device) bool {
			r := t.release(d, victims)
			return r.short && waited < releaseTime && (r.measured || waited < guessedReleaseTime)
		}) {
			break
		}
		s.pause(l.ctx, 2*unloadPoll)
	}
	for _, d := range l.server.devices {
		if r := t.release(d, victims); r.measured {
			s.bookRelease(d, r)
		}
	}
}

// release is how some unloaded shares' memory has come back to a device.
type release struct {
	shares   []*share
	measured bool  // both what they held and what came back
	residue  int64 // what they held, less what came back
	short    bool  // the residue is more than noise
}

func (t *turn) release(d *device, victims []*replica) release {
	var r release
	g := t.gained(d, victims...)
	r.measured, r.residue = g.known, g.total()
	var held int64
	for _, victim := range victims {
		if sh := victim.shareOn(d); sh != nil && !victim.model.ensemble() {
			r.shares, r.measured = append(r.shares, sh), r.measured && sh.measured
			held += max(sh.actual(), when(!sh.measured, sh.bytes/2))
			if before := t.before[d.ordinal]; itemized(before) {
				held += before.Workers[victim.model.name] - sh.worker // it may have changed since the last audit, or died
			}
		}
	}
	r.measured, r.residue = r.measured && len(r.shares) > 0, r.residue+held
	r.short = g.known && len(r.shares) > 0 && r.residue > max(noise, held/50)
	return r
}

func (s *Scheduler) bookRelease(d *device, r release) {
	sh := r.shares[0]
	switch {
	case r.short && slices.ContainsFunc(r.shares, func(sh *share) bool { return sh.first }):
		d.overhead += r.residue
		if len(r.shares) == 1 && r.residue < sh.inner {
			sh.inner -= r.residue
			s.record(sh, true)
		}
	case r.short:
		d.leaked += r.residue
		s.events.Add(api.Event{
			Kind: api.EventLeak, Model: sh.replica.model.name, Device: d.ID, Server: d.server.Name, Bytes: r.residue,
			Message: fmt.Sprintf("%s did not come back after its unload; the device has leaked %s in all", units.Bytes(r.residue), units.Bytes(d.leaked)),
		})
	case r.residue < -noise && len(r.shares) == 1 && sh.worker == 0:
		sh.inner -= r.residue // it grew, which only its leaving could show
		s.record(sh, false)
	}
}
