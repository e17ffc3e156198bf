package scheduler

import (
	"time"

	"github.com/berth-gateway/berth/internal/api"
)

const (
	firstBackoff = 5 * time.Second // doubles with each failure in a row
	hangBackoff  = time.Minute     // the least after a load that hung or took its server down
	maxBackoff   = 5 * time.Minute
	// A failed model shows as not ready for at least this long, though a request may try it sooner.
	notReadyFor = time.Minute

	// What a shortage has shown is forgotten unless a load bears it out, as its cause may have passed.
	shortageMemory = 5 * time.Minute

	maxShortages = 4 // loads in a row that may run out of memory and be tried again
	maxCrashes   = 2 // loads in a row that may lose their server and be tried again
)

// failure is what has gone wrong with a model's loads since its files last changed.
type failure struct {
	cause    error
	plan     *api.Plan
	server   *server // where it happened
	count    int
	at       time.Time
	until    time.Time // no load is tried before then
	rejected bool      // its new files do not load, so its replicas keep the old ones

	crashes  int
	shortage shortage
}

// shortage is what running out of memory has shown.
type shortage struct {
	count  int
	had    int64 // was too little
	raised int64 // is reserved for the next try
	at     time.Time
}

// forgive lets the model be tried at once. It keeps what the next try, and the back-off after it, should know.
func (f *failure) forgive() {
	*f = failure{server: f.server, count: f.count, shortage: shortage{raised: f.shortage.raised, at: f.shortage.at}}
}

// fail makes a model back off, and answers its waiters with the cause.
func (s *Scheduler) fail(r *replica, cause error, plan *api.Plan, leastBackoff time.Duration) {
	m, now := r.model, time.Now()
	backoff := min(max(firstBackoff<<min(m.failure.count, 10), leastBackoff), maxBackoff)
	m.failure = failure{
		cause: cause, plan: plan, server: r.link.server, count: m.failure.count + 1,
		at: now, until: now.Add(backoff), rejected: m.failure.rejected,
	}
	s.events.Add(r.event(api.EventFailure, cause.Error(), plan))
	m.refuse(m.failed(m, now))
}
