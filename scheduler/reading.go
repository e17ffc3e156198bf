package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/fleet"
)

const (
	readEvery = time.Second
	// A costly reading, such as one through nvidia-smi, gets a twentieth of the time, down to this pace.
	slowestRead = 5 * time.Second
)

// watchMemory reads a server's devices at intervals, and when asked. No request ever runs a reading itself.
func (s *Scheduler) watchMemory(ctx context.Context, srv *server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ctx.Err() == nil {
		// Servers on one host share a reading that is recent enough.
		srv.readingSince = time.Now()
		notBefore := latest(srv.askedAt, srv.readingSince.Add(-readEvery/2))
		var reading fleet.Reading
		s.unlocked(func() { reading = srv.source.Read(ctx, notBefore) })
		cost := time.Since(srv.readingSince)
		srv.readingSince = time.Time{}
		if ctx.Err() == nil {
			s.takeReading(srv, reading)
		}
		s.unlocked(func() { srv.asked.wait(ctx, min(max(readEvery, 20*cost), slowestRead)) })
	}
}

func (s *Scheduler) takeReading(srv *server, reading fleet.Reading) {
	if srv.readAt.Before(srv.askedAt) {
		s.wake.send()
	}
	srv.readAt, srv.hostFree = reading.Taken, reading.HostFree
	for i, d := range srv.devices {
		d.usage, d.readAt = reading.Devices[i], reading.Taken
		if d.current() && d.quiet() {
			d.balance()
			s.audit(d, time.Now())
		}
		d.balance()
	}
}

// askForReading has a reading taken that begins no earlier than at.
func (srv *server) askForReading(at time.Time) {
	if at.After(srv.askedAt) {
		srv.askedAt = at
		srv.asked.send()
	}
}

// readable reports whether a reading is worth waiting for: the last one worked, and none hangs.
func (srv *server) readable(now time.Time) bool {
	if lasted(srv.readingSince, carefulLook, now) {
		return false
	}
	return srv.readAt.IsZero() || slices.ContainsFunc(srv.devices, func(d *device) bool { return d.usage.Known })
}

// reread waits a short while for a reading from after now.
func (s *Scheduler) reread(l *link) { s.rereadAll(l.ctx, l.server) }

func (s *Scheduler) rereadAll(ctx context.Context, servers ...*server) {
	asked := time.Now()
	for _, srv := range servers {
		srv.askForReading(asked)
	}
	s.awaitFor(ctx, carefulLook, func() bool {
		return !slices.ContainsFunc(servers, func(srv *server) bool { return srv.readAt.Before(asked) && srv.readable(time.Now()) })
	})
}

// hostShort reports whether the server's host is nearly out of RAM.
func (s *Scheduler) hostShort(srv *server) (free int64, short bool) {
	free, known := srv.hostFree.Bytes()
	return free, known && free < s.tuning.HostReserve
}
