package scheduler

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/berth-gateway/berth/scheduler/internal/pin"
)

const (
	rateSpan = time.Minute
	loadSpan = time.Second

	// Triton's idle limit for a sequence, where the config has none.
	defaultSequenceIdle = time.Second
	// Triton's clock for a sequence is not ours, so its replica is held a little longer.
	sequenceMargin = time.Second
	// What a load is taken to cost until one has been timed.
	defaultLoadTime = time.Second
)

// traffic is what the loop has seen of a model's requests.
type traffic struct {
	counted  uint64
	lastUsed time.Time
	rate     float64 // requests a second, as of lastUsed

	inFlight    float64 // averaged over about loadSpan
	sampledAt   time.Time
	queuedSince time.Time // zero unless requests are queueing
	spareSince  time.Time // zero unless a replica fewer would do
}

// observe brings in what has happened on the warm path, which tells nobody.
func (s *Scheduler) observe(m *model, now time.Time) {
	t := &m.traffic
	if n := int(m.routes.Requests() - t.counted); n > 0 {
		t.counted += uint64(n)
		t.rate, t.lastUsed = t.rateAt(now)+float64(n)/rateSpan.Seconds(), now
		m.history.Demand.Add(n, now)
		m.dormant = false
		if s.opts.Feed == nil {
			s.state.unsaved[m.name] = true
		}
		if s.opts.Recorder != nil {
			s.opts.Recorder.Request(m.name, now, n)
		}
	}
	if len(m.replicas) == 0 {
		t.inFlight, t.queuedSince, t.spareSince = 0, time.Time{}, time.Time{}
		return
	}
	if m.busy() {
		t.rate, t.lastUsed = t.rateAt(now), now
	}
	if m.stateful.Load() || m.busy() {
		m.routes.Expire(now, s.sequenceIdle(m)+sequenceMargin)
	}
	m.sample(now)
}

func (t *traffic) rateAt(now time.Time) float64 {
	return t.rate * math.Exp(-float64(now.Sub(t.lastUsed))/float64(rateSpan))
}

func (m *model) busy() bool {
	return slices.ContainsFunc(m.replicas, func(r *replica) bool { return !r.route.Idle() })
}

// sample compares the requests in flight with those that the replicas can run at once.
func (m *model) sample(now time.Time) {
	t, replicas := &m.traffic, len(m.placed())
	inFlight := 0
	for _, r := range m.replicas {
		inFlight += max(r.route.InFlight(), r.route.Sequences())
	}
	weight := 1 - math.Exp(-float64(min(now.Sub(t.sampledAt), tick))/float64(loadSpan))
	t.inFlight, t.sampledAt = t.inFlight+weight*(float64(inFlight)-t.inFlight), now

	slots := float64(m.replicas[0].slots())
	mark(&t.queuedSince, replicas > 0 && t.inFlight > slots*float64(replicas)+0.5, now)
	mark(&t.spareSince, t.inFlight < 0.6*slots*float64(replicas-1), now)
}

// mark keeps the time since which a condition has held.
func mark(since *time.Time, holds bool, now time.Time) {
	switch {
	case !holds:
		*since = time.Time{}
	case since.IsZero():
		*since = now
	}
}

func lasted(since time.Time, d time.Duration, now time.Time) bool {
	return !since.IsZero() && now.Sub(since) >= d
}

// slots is how many requests one share of the replica can run at once.
func (r *replica) slots() int {
	c := r.model.config()
	instances, _ := pin.Instances(c)
	if p := r.config.Proto(); p.GetDynamicBatching() != nil || p.GetSequenceBatching() != nil {
		return instances * max(int(p.GetMaxBatchSize()), 1)
	}
	return instances
}

// sequenceIdle is how long Triton keeps an idle sequence of the model or its parts; 0 if they have none.
func (s *Scheduler) sequenceIdle(m *model) (idle time.Duration) {
	parts, _ := s.parts(m)
	for _, r := range m.replicas {
		parts = append(parts, r.needs...) // a broken config names none
	}
	for _, part := range parts {
		for _, r := range part.replicas {
			if batching := r.config.Proto().GetSequenceBatching(); batching != nil {
				set := time.Duration(min(batching.GetMaxSequenceIdleMicroseconds(), math.MaxInt64/2000)) * time.Microsecond
				if set == 0 {
					set = defaultSequenceIdle
				}
				idle = max(idle, set)
			}
		}
	}
	return idle
}

// worth is what losing all of a model's replicas would cost.
func (s *Scheduler) worth(m *model, now time.Time) float64 {
	reload := m.history.LoadTime
	for _, part := range s.needed(m) {
		reload += part.history.LoadTime
	}
	return m.history.Demand.Worth(cmp.Or(reload, defaultLoadTime), now)
}
