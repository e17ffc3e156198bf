package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/units"
	"github.com/berth-gateway/berth/scheduler/internal/pin"
	"github.com/berth-gateway/berth/tritonclient"
)

const (
	// callTimeout bounds a call that a healthy server answers at once.
	callTimeout = 10 * time.Second
	// oldCopy is how long the copy that a load has replaced is taken to linger.
	oldCopy = 5 * time.Second
)

// run carries out one load of a job. later are the loads that follow it.
func (s *Scheduler) run(l *load, later []*load) error {
	r, link := l.replica, l.replica.link
	if !s.await(link.ctx, func() bool { return r.gone || l.partsDone(later) && (l.fits() || !l.awaitsRoom()) }) || r.gone {
		return errReplan
	}
	if !l.fresh && s.sequenceIdle(r.model) > 0 {
		// A new copy would know nothing of the open sequences.
		paused := append(slices.DeleteFunc(r.users(), func(u *replica) bool { return !u.staying() }), r)
		defer reopen(paused)
		if !s.drain(link, paused) {
			return errReplan
		}
	}
	t := s.takeTurn(link, l.devices, l.measures())
	defer t.end()
	if r.model.ensemble() {
		for _, part := range l.parts {
			s.look(part.name)
		}
		if link.updating(l.parts) != nil {
			return errReplan
		}
	}
	if !s.stillWhole(r.model) {
		return errReplan
	}
	if link.ctx.Err() != nil || r.gone || !l.fits() || l.lacksPart(later) || r.model.settings.Off || link.server.health != api.Healthy {
		return errReplan
	}
	return s.loadNow(l, t)
}

// partsDone reports whether no other job is still loading one of the replica's parts.
func (l *load) partsDone(later []*load) bool {
	return !slices.ContainsFunc(l.partsBefore(later), func(r *replica) bool { return r != nil && r.changing && r.state == api.ReplicaLoading })
}

func (l *load) lacksPart(later []*load) bool {
	return slices.ContainsFunc(l.partsBefore(later), func(r *replica) bool { return r == nil || r.claimed || r.stuck || r.state == api.ReplicaLoading })
}

// partsBefore leaves out those that load later, as models that need each other must.
func (l *load) partsBefore(later []*load) (replicas []*replica) {
	for _, part := range l.parts {
		if !slices.ContainsFunc(later, func(next *load) bool { return next.replica.model == part }) {
			replicas = append(replicas, l.replica.link.replicas[part])
		}
	}
	return replicas
}

func (l *load) fits() bool {
	return !slices.ContainsFunc(l.replica.shares, func(sh *share) bool { return !sh.device.fits(sh.reserved) })
}

// awaitsRoom reports whether memory is still on its way back to one of the load's devices.
func (l *load) awaitsRoom() bool {
	return slices.ContainsFunc(l.devices, func(d *device) bool { return d.leaving() > 0 })
}

// measures reports whether the load is to learn the model's footprint, and so needs its devices to itself.
func (l *load) measures() bool {
	m, d := l.replica.model, l.devices[0]
	return l.fresh && d.usage.Known && !m.ensemble() && m.knownFootprint(d).Source == api.Estimated
}

func (s *Scheduler) loadNow(l *load, t *turn) error {
	r, m, link := l.replica, l.replica.model, l.replica.link
	revision, uploaded, override := m.revision(), m.uploaded(), s.override(l)
	for _, sh := range r.shares {
		sh.started = true
	}
	begun := time.Now()
	if l.fresh {
		r.since, r.calmAt = begun, begun
	}
	if l.fresh || r.revision != revision {
		r.oldPIDs = r.workers()
	}
	event := r.event(api.EventLoading, l.plan.Summary, l.plan)
	event.DurationMs = m.history.LoadTime.Milliseconds()
	s.events.Add(event)

	var took time.Duration
	var config *tritonclient.ModelConfig
	link.loading++
	ctx, done := s.guard(r)
	err := s.call(ctx, m.policy.Timeouts.Load, func(ctx context.Context) error {
		err := link.conn.Load(ctx, m.name, override)
		if took = time.Since(begun); err == nil {
			config = s.announce(link, m.name)
		}
		return err
	})
	done()
	if err == nil || link.ctx.Err() == nil {
		link.loading--
	}
	link.touched[m.name] = time.Now()
	if err != nil && errors.Is(context.Cause(ctx), errTorn) {
		return s.abandon(l)
	}
	if err != nil || link.ctx.Err() != nil {
		return s.loadFailed(l, t, revision, err, took >= m.policy.Timeouts.Load)
	}
	if r.gone {
		return errReplan
	}

	r.revision, r.uploaded = revision, uploaded
	s.learn(r, config, override.Config == nil)
	s.publish(l, took)
	s.settle(l, t)
	if m.ensemble() {
		s.checkParts(r)
	}
	event = r.event(api.EventLoad, fmt.Sprintf("loaded in %s, since %s", units.Duration(took), l.plan.Reason), l.plan)
	event.DurationMs = took.Milliseconds()
	s.events.Add(event)
	return nil
}

// announce tells the observer of a loaded model, and returns its config. It runs without the mutex.
func (s *Scheduler) announce(l *link, name string) *tritonclient.ModelConfig {
	ctx, cancel := context.WithTimeout(l.ctx, callTimeout)
	defer cancel()
	s.observer.Loaded(ctx, l.address, name)
	config, _ := l.conn.Config(ctx, name) // if it fails, the model is placed by its files alone
	return config
}

// publish lets requests in. It comes before measuring, which they need not wait for.
func (s *Scheduler) publish(l *load, took time.Duration) {
	r, m := l.replica, l.replica.model
	short := m.failure.shortage
	m.failure = failure{rejected: m.failure.rejected && r.revision != m.revision()}
	m.failure.shortage.raised, m.missedUntil = short.raised, time.Time{}
	for _, sh := range r.shares {
		sh.pending = false
	}
	if l.fresh {
		r.since = time.Now()
		if m.history.LoadTime > 0 {
			took = (m.history.LoadTime + took) / 2
		}
		m.history.LoadTime = took
		s.remember(m)
	} else {
		r.keepOnly(l.devices)
		r.calmAt = time.Now().Add(oldCopy)
		r.route.Close() // ends the upstream streams, which would keep the old copy in memory
	}
	r.open()
	s.wake.send()
}

// override is what a load must carry for the model to land on its devices, and no others.
func (s *Scheduler) override(l *load) (o fleet.Override) {
	m, srv := l.replica.model, l.replica.link.server
	c, kind := m.config(), l.devices[0].Kind
	if upload := m.settings.Upload; upload != nil {
		o = fleet.Override{Config: c, Files: upload.Files}
	} else if m.files != nil && m.files.Override {
		o.Config = c
	}
	switch {
	case m.opaque() || !pin.Steerable(c):
	case kind == fleet.CPU && pin.NeedsGPU(c):
		o.Config = pin.ToCPU(c)
		s.warn(m, "cpu", "its config asks for a GPU, and it runs on the CPU since its device is one")
	case kind == fleet.GPU && (len(srv.devices) > 1 || slices.ContainsFunc(pin.GPUs(c), func(n int32) bool { return n != 0 })):
		ordinals := make([]int32, len(l.devices))
		for i, d := range l.devices {
			ordinals[i] = int32(d.ordinal)
		}
		o.Config = pin.To(c, ordinals...)
	}
	return o
}
