package scheduler

import (
	"slices"
	"time"
)

// audit explains a quiet device's reading by process: models grow, leaks come back, and the server's own use drifts.
func (s *Scheduler) audit(d *device, now time.Time) {
	if !itemized(d.usage) {
		d.leaked = min(d.leaked, max(d.unbooked-d.overhead, 0))
		d.apportion()
		return
	}
	unexplained := inner(d.usage) - d.overhead - d.leaked
	for _, r := range d.server.link.replicas {
		if r.doubled(now) || r.stuck {
			return
		}
	}
	var inProcess, unmeasured, active []*share
	for _, sh := range d.shares {
		if sh.pending || sh.replica.model.ensemble() {
			continue
		}
		if worker := d.usage.Workers[sh.replica.model.name]; worker > 0 {
			s.resize(sh, worker, max(sh.inner-when(sh.worker == 0, worker), 0))
		} else if inProcess = append(inProcess, sh); !sh.measured {
			unmeasured = append(unmeasured, sh)
		} else if now.Sub(sh.replica.model.traffic.lastUsed) < 2*readEvery && sh.inner > 0 {
			active = append(active, sh)
		}
		unexplained -= sh.inner
	}

	switch {
	case len(unmeasured) == 1 && unexplained > noise:
		s.resize(unmeasured[0], 0, unexplained)
	case len(unmeasured) > 0:
	case unexplained > noise && len(active) > 0:
		for _, sh := range active {
			s.resize(sh, 0, sh.inner+unexplained/int64(len(active)))
		}
	case unexplained < 0 && d.leaked > 0:
		d.leaked = max(d.leaked+unexplained, 0)
	case len(inProcess) == 0:
		d.overhead = max(d.overhead+unexplained, 0)
	}
}

// resize books what a loaded share is seen to use.
func (s *Scheduler) resize(sh *share, worker, inner int64) {
	known := sh.measured
	sh.measured, sh.worker, sh.inner = true, worker, inner
	if !known || sh.actual() > sh.bytes {
		s.record(sh, false)
		sh.book()
	}
}

// apportion books what is unexplained to adopted models whose size no reading can tell. They are
// a likelier cause than another process, and unlike one they can be evicted.
func (d *device) apportion() {
	unsized := slices.DeleteFunc(slices.Clone(d.shares), func(sh *share) bool {
		return !sh.unsized || sh.measured || d.readAt.Before(sh.replica.since)
	})
	for _, sh := range unsized {
		sh.bytes += max(d.unbooked-d.overhead-d.leaked, 0) / int64(len(unsized))
		sh.unsized = false
	}
}
