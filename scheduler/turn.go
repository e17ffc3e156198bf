package scheduler

import (
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/fleet"
)

const (
	// overdue is how long a turn keeps others waiting. After that they go ahead and
	// spoil its measurement, so that one slow or hung model does not stop the rest.
	overdue = 10 * time.Second
	// maxLoads is how many loads Triton runs at once by default. More would only use up their deadlines in its queue.
	maxLoads = 4
)

// turn is a load's or an unload's time on some devices of a server. Turns begin in the order asked for.
type turn struct {
	link      *link
	devices   []*device
	exclusive bool
	wake      signal

	begun     time.Time     // zero while it waits
	before    []fleet.Usage // by ordinal; not Known where there is nothing to compare with
	disturbed []bool        // by ordinal: another turn was there meanwhile
}

// takeTurn waits until the devices are free enough, or the link ends. The caller ends the turn.
func (s *Scheduler) takeTurn(l *link, devices []*device, exclusive bool) *turn {
	n := len(l.server.devices)
	t := &turn{link: l, devices: devices, exclusive: exclusive, wake: s.wake, before: make([]fleet.Usage, n), disturbed: make([]bool, n)}
	l.turns = append(l.turns, t)
	s.await(l.ctx, func() bool { return t.mayBegin(time.Now()) })

	for _, other := range l.turns {
		if other.running() {
			t.disturb(other)
			other.disturb(t)
		}
	}
	t.begun = time.Now()
	for i, d := range l.server.devices {
		if d.current() {
			t.before[i] = d.usage
		}
	}
	return t
}

func (t *turn) mayBegin(now time.Time) bool {
	running, earlier := 0, true
	for _, other := range t.link.turns {
		switch {
		case other == t:
			earlier = false
		case other.overdue(now) || !other.running() && !earlier:
		case (t.exclusive || other.exclusive) && slices.ContainsFunc(t.devices, other.on):
			return false
		case other.running():
			running++
		}
	}
	return running < maxLoads
}

func (t *turn) disturb(by *turn) {
	for _, d := range by.devices {
		t.disturbed[d.ordinal] = true
	}
}

func (t *turn) on(d *device) bool { return slices.Contains(t.devices, d) }

func (t *turn) running() bool { return !t.begun.IsZero() }

func (t *turn) overdue(now time.Time) bool { return t.running() && now.Sub(t.begun) >= overdue }

// free is what a device had when the turn began, as far as is known.
func (t *turn) free(d *device) int64 {
	if before := t.before[d.ordinal]; before.Known {
		return before.Free
	}
	return d.total
}

func (t *turn) end() {
	t.link.turns = slices.DeleteFunc(t.link.turns, func(other *turn) bool { return other == t })
	t.wake.send()
}

// quiet reports whether no load or unload is running on the device.
func (d *device) quiet() bool {
	l := d.server.link
	return l != nil && !slices.ContainsFunc(l.turns, func(t *turn) bool { return t.running() && t.on(d) })
}

// slow reports whether a load or unload on the device is overdue.
func (d *device) slow(now time.Time) bool {
	l := d.server.link
	return l != nil && slices.ContainsFunc(l.turns, func(t *turn) bool { return t.overdue(now) && t.on(d) })
}
