package replay

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/berth-gateway/berth/internal/planner"
)

// loadThreads is how many models a Triton loads at once, by default.
const loadThreads = 4

// Options say what a trace is replayed on.
type Options struct {
	Devices     int
	DeviceBytes int64
	Policy      Policy
	Instant     bool          // loads take no time, requests hold nothing, and there is no minimum stay
	MinStay     time.Duration // a new replica is not evicted sooner
	ColdWait    time.Duration // a longer wait is counted as timed out
}

// Run replays a trace on devices that start empty. It fails only if ctx ends.
func Run(ctx context.Context, t *Trace, opts Options) (Report, error) {
	s := newSim(t, opts)
	for i, a := range t.Arrivals {
		if i%1024 == 0 && ctx.Err() != nil {
			return Report{}, ctx.Err()
		}
		s.runUntil(a.At)
		s.request(&s.models[a.Model], a)
	}
	for len(s.events) > 0 {
		s.runUntil(s.events[0].at)
	}
	return s.tally.report(t, opts), nil
}

// sim does on virtual time what the scheduler does with the planner's answers.
type sim struct {
	Options
	now     time.Duration
	events  []event // in order of time
	models  []model
	byName  map[string]*model
	devices []*device
	queue   []*model // with waiters and no place yet, first come first
	uses    int      // counts requests, to order them for LRU
	tally   tally
}

type event struct {
	at time.Duration
	do func()
}

type state int

const (
	cold   state = iota
	placed       // memory is booked for it, and it is loading or about to
	ready
	draining
)

type model struct {
	Model
	state     state
	waiters   []Arrival
	demand    planner.Demand
	lastUse   int
	busyUntil time.Duration
	stayUntil time.Duration
}

type device struct {
	id       string
	room     int64    // free once every decided eviction and load is over
	free     int64    // free now
	replicas []*model // placed or ready
	toLoad   []*model // placed, and waiting for memory or a load thread
	loading  int
}

func newSim(t *Trace, opts Options) *sim {
	s := &sim{Options: opts, models: make([]model, len(t.Models)), byName: map[string]*model{}}
	for i, m := range t.Models {
		s.models[i].Model, s.byName[m.Name] = m, &s.models[i]
	}
	for i := range opts.Devices {
		s.devices = append(s.devices, &device{id: fmt.Sprint("device-", i), room: opts.DeviceBytes, free: opts.DeviceBytes})
	}
	return s
}

// asTime is virtual time as the planner wants it.
func asTime(t time.Duration) time.Time { return time.Unix(0, int64(t)) }

// after is when something that starts now, and takes d, is over.
func (s *sim) after(d time.Duration) time.Duration {
	if s.Instant {
		return s.now
	}
	return s.now + d
}

func (s *sim) schedule(at time.Duration, do func()) {
	i := sort.Search(len(s.events), func(i int) bool { return s.events[i].at > at })
	s.events = slices.Insert(s.events, i, event{at, do})
}

func (s *sim) runUntil(t time.Duration) {
	for len(s.events) > 0 && s.events[0].at <= t {
		e := s.events[0]
		s.now, s.events = e.at, s.events[1:]
		e.do()
	}
	s.now = t
}

func (s *sim) request(m *model, a Arrival) {
	s.uses++
	m.lastUse = s.uses
	m.demand.Add(int(a.Count), asTime(s.now))
	switch {
	case m.Bytes > s.DeviceBytes:
		s.tally.tooLarge += int64(a.Count)
	case m.state == ready:
		m.busyUntil = s.after(m.Infer)
		s.tally.warm += int64(a.Count)
	default:
		if m.waiters = append(m.waiters, a); len(m.waiters) == 1 {
			s.queue = append(s.queue, m)
			s.plan()
		}
	}
}

// evict stops new requests at once, and frees the memory when the running ones end.
func (s *sim) evict(d *device, m *model) {
	m.state = draining
	d.room += m.Bytes
	d.replicas = slices.DeleteFunc(d.replicas, func(r *model) bool { return r == m })
	s.tally.evictions++
	s.schedule(max(s.now, m.busyUntil), func() {
		m.state = cold
		d.free += m.Bytes
		s.startLoads(d)
		if len(m.waiters) > 0 {
			s.plan()
		}
	})
}

func (s *sim) place(d *device, m *model) {
	m.state = placed
	d.room -= m.Bytes
	d.replicas, d.toLoad = append(d.replicas, m), append(d.toLoad, m)
	s.startLoads(d)
}

func (s *sim) startLoads(d *device) {
	for len(d.toLoad) > 0 && d.loading < loadThreads && d.toLoad[0].Bytes <= d.free {
		m := d.toLoad[0]
		d.toLoad = d.toLoad[1:]
		d.free -= m.Bytes
		d.loading++
		s.tally.loads++
		s.tally.loadMs += float64(m.Load) / float64(time.Millisecond)
		s.schedule(s.after(m.Load), func() { s.finishLoad(d, m) })
	}
}

func (s *sim) finishLoad(d *device, m *model) {
	for _, a := range m.waiters {
		s.tally.waits = append(s.tally.waits, wait{s.now - a.At, int64(a.Count)})
	}
	m.state, m.waiters = ready, nil
	m.busyUntil, m.stayUntil = s.after(m.Infer), s.after(s.MinStay)
	d.loading--
	s.startLoads(d)
	s.plan()
	if m.stayUntil > s.now {
		s.schedule(m.stayUntil, s.plan)
	}
}
