package scheduler

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/repository"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/scheduler/internal/pin"
	"github.com/berth-gateway/berth/tritonclient"
)

// model is one name that can be served. Only name, routes and stateful may be read without the mutex.
type model struct {
	name     string
	routes   route.Set
	stateful atomic.Bool

	files     *repository.Model // nil if only a server's index, or an upload, has it
	lookedAt  time.Time         // when files was read
	lookingAt time.Time         // when a look was last begun, so that a burst of requests shares one
	settings  settings          // what admin calls have set
	policy    config.Model      // settings, over the config file, over the defaults
	needs     []string          // an ensemble's steps, and policy.Needs
	history   *history

	replicas []*replica
	loading  bool   // a job for it is under way
	order    *order // an admin load that waits
	calling  bool   // an admin call is changing it

	waiters     []*waiter
	wantedSince time.Time // its place in line
	wantedUntil time.Time // it stays in line until then, even with no waiter
	missedUntil time.Time // it lost a replica that was in use, and comes back if that is cheap
	retryAt     time.Time // no load that nobody waits for is planned before then
	dormant     bool      // evicted by a call, so not even a pin brings it back before a request
	stranded    bool      // it has nowhere to go from a drained device

	traffic   traffic
	failure   failure
	evictedAt time.Time
	lastPlan  *api.Plan
	warnings  map[string]string // by topic
}

// config is the best that is known of the model's config, which may be nil.
func (m *model) config() *tritonclient.ModelConfig {
	switch {
	case m.settings.Upload != nil:
		return m.settings.Upload.Config
	case m.files != nil:
		return m.files.Config
	}
	return m.history.Config
}

// opaque reports whether only a load can reveal the model's config.
func (m *model) opaque() bool { return m.files == nil && m.config() == nil }

func (m *model) ensemble() bool { return pin.IsEnsemble(m.config()) }

// uploaded reports whether a client's files stand in for the repository's.
func (m *model) uploaded() bool { return m.settings.Upload != nil && len(m.settings.Upload.Files) > 0 }

// revision changes with whatever a load would read, as far as Berth can see that.
func (m *model) revision() (revision string) {
	if m.files != nil && !m.uploaded() {
		revision = m.files.Revision
	}
	if m.settings.Upload != nil {
		revision += "+" + m.settings.Upload.Revision
	}
	return revision
}

func (m *model) backend() string {
	switch {
	case m.ensemble():
		return "ensemble"
	case m.config().Proto().GetBackend() != "":
		return m.config().Proto().GetBackend()
	case m.files != nil && !m.uploaded():
		return m.files.Backend
	}
	return ""
}

// derive updates all that follows from the model's config and settings.
func (s *Scheduler) derive(m *model) {
	m.policy = m.settings.over(s.configured[m.name], s.opts.Config.Timeouts)

	c := m.config().Proto()
	needs := slices.Clone(m.policy.Needs)
	for _, step := range c.GetEnsembleScheduling().GetStep() {
		needs = append(needs, step.GetModelName())
	}
	slices.Sort(needs)
	m.needs = slices.Compact(needs)
	// What is loaded counts too, since it serves on after an update that is broken or has no sequences.
	m.stateful.Store(m.opaque() || len(m.needs) > 0 || c.GetSequenceBatching() != nil || slices.ContainsFunc(m.replicas, (*replica).stateful))
	s.wake.send()
}

// floor is how many replicas the model must have.
func (m *model) floor() int {
	switch {
	case m.dormant || m.settings.Off:
		return 0
	case m.policy.Pinned:
		return max(m.policy.MinReplicas, 1)
	}
	return m.policy.MinReplicas
}

// ceiling is how many replicas the model may have.
func (m *model) ceiling() int {
	if m.order != nil && m.order.replicas > 0 {
		return m.order.replicas
	}
	return m.policy.MaxReplicas
}

// changing reports whether a load of the model is under way, its own or an ensemble's.
func (m *model) changing() bool {
	return m.loading || slices.ContainsFunc(m.replicas, func(r *replica) bool { return r.changing })
}

// serving reports whether the model has a replica that is ready and is to stay.
func (m *model) serving() bool { return slices.ContainsFunc(m.replicas, (*replica).staying) }

// placed returns what counts as the model's replicas: one share for each that is to stay where it is.
func (m *model) placed() (shares []*share) {
	for _, r := range m.replicas {
		if !r.staying() || r.fixed && r.displaced() {
			continue
		}
		for _, sh := range r.shares {
			if !sh.device.draining && (!r.fixed || sh == r.shares[0]) {
				shares = append(shares, sh)
			}
		}
	}
	return shares
}

// warn keeps one message a topic, and announces it when the topic is new.
func (s *Scheduler) warn(m *model, topic, message string) {
	if m.warnings == nil {
		m.warnings = map[string]string{}
	}
	if m.warnings[topic] == "" {
		s.events.Add(api.Event{Kind: api.EventWarning, Model: m.name, Message: message})
	}
	m.warnings[topic] = message
}
