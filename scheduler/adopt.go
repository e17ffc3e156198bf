package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/scheduler/internal/pin"
	"github.com/berth-gateway/berth/tritonclient"
)

// adopt takes on models that a server has loaded at someone else's call.
func (s *Scheduler) adopt(l *link, models []*model) {
	slices.SortFunc(models, byName)
	var adopted []*replica
	for _, m := range models {
		var config *tritonclient.ModelConfig
		s.unlocked(func() { config = s.announce(l, m.name) })
		if _, changed := l.touched[m.name]; changed || config == nil || l.ctx.Err() != nil || l.replicas[m] != nil || s.models[m.name] != m {
			continue
		}
		r := s.newReplica(m, l)
		r.revision, r.uploaded, r.inherited = m.revision(), m.uploaded(), !l.server.contacted && !l.server.Managed
		r.occupy(l.server.devices[0])
		s.learn(r, config, true)
		s.locate(r)
		for _, sh := range r.shares {
			sh.first, sh.unsized = true, !m.ensemble() && m.knownFootprint(sh.device).Source == api.Estimated
		}
		l.backends[m.backend()] = true
		r.open()
		s.events.Add(r.event(api.EventAdoption, "it was found loaded", nil))
		adopted = append(adopted, r)
	}
	for _, r := range adopted {
		s.linkParts(r)
		r.label() // how long its sequences may idle can depend on its parts
	}
	if len(adopted) > 0 {
		l.server.askForReading(time.Now())
	}
}

// learn takes note of a loaded model's config. own says that it came from the server's repository.
func (s *Scheduler) learn(r *replica, config *tritonclient.ModelConfig, own bool) {
	m := r.model
	if config == nil {
		return
	}
	r.config = config
	r.fixed = !pin.Steerable(config) || len(m.history.Lands[r.link.server.Name]) > 0
	if m.files == nil && m.settings.Upload == nil && own {
		m.history.Config = pin.OneCopy(config)
		s.derive(m)
		s.remember(m)
		s.linkParts(r)
		if r.fixed && len(r.shares) > 1 && len(m.history.Lands[r.link.server.Name]) == 0 {
			r.keepOnly(r.devices()[:1])
		}
	}
}

// locate gives a replica a share of each GPU that its config names, or that its workers are seen on.
func (s *Scheduler) locate(r *replica) {
	srv := r.link.server
	var named, seen []*device
	for _, d := range srv.devices {
		if slices.Contains(pin.GPUs(r.config), int32(d.ordinal)) {
			named = append(named, d)
		}
		if d.usage.Workers[r.model.name] >= noise {
			seen = append(seen, d)
		}
	}
	if len(seen) > 0 && (r.fixed || r.state == api.ReplicaLoading) {
		named = seen
	}
	if len(named) > 0 {
		r.keepOnly(named)
	}
	for _, sh := range r.shares {
		if sh.bytes == 0 {
			sh.book()
			sh.device.balance()
		}
	}
}

// checkParts looks at where an ensemble's load has left its parts. Triton loads one anew, on
// every GPU, if it sees a change in its folder, and a __pycache__ is one.
func (s *Scheduler) checkParts(ensemble *replica) {
	l := ensemble.link
	if len(l.server.devices) > 1 {
		for _, part := range ensemble.needs {
			var config *tritonclient.ModelConfig
			err := s.call(l.ctx, callTimeout, func(ctx context.Context) (err error) {
				config, err = l.conn.Config(ctx, part.name)
				return err
			})
			if r := l.replicas[part]; err == nil && r != nil && r.staying() && !r.changing && !slices.Equal(pin.GPUs(config), pin.GPUs(r.config)) {
				r.config, r.calmAt = config, time.Now().Add(oldCopy)
				s.locate(r)
			}
		}
	}
	if slices.ContainsFunc(ensemble.needs, func(part *model) bool { return l.replicas[part] == nil }) {
		_ = s.reconcile(l) // adopts the parts that Triton has loaded by itself; the next index will if this fails
	}
}
