package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/units"
)

// trim begins to remove a replica, or some of its shares, that the model does not need.
// Giving up shares takes a load, which it returns.
func (s *Scheduler) trim(m *model, now time.Time) (in *intent, acted bool) {
	if len(m.replicas) == 0 {
		m.stranded = false
		return nil, false
	}
	s.rehome(m)
	due, why := s.surplus(m, now)
	if len(due) == 0 {
		return nil, false
	}
	r := due[0].replica
	keep := slices.DeleteFunc(r.devices(), func(d *device) bool { return slices.Contains(due, r.shareOn(d)) })
	if len(keep) == 0 || r.fixed {
		s.retire([]*replica{r}, why)
		m.traffic.spareSince = time.Time{}
		return nil, true
	}
	if now.Before(m.retryAt) {
		return nil, false
	}
	m.traffic.spareSince = time.Time{}
	return &intent{
		model: m, why: why, replica: r, keep: keep, free: r.resizable(), budget: &idleOnly,
		otherwise: func() { r.shrinkFailed = now },
	}, true
}

// rehome moves an ensemble off a drained device within its server, which takes no load as it has no instances.
func (s *Scheduler) rehome(m *model) {
	for _, r := range m.replicas {
		if !r.displaced() || !m.ensemble() {
			continue
		}
		devices := r.link.server.devices
		if i := slices.IndexFunc(devices, func(d *device) bool { return !d.draining }); i >= 0 {
			r.keepOnly(devices[i : i+1])
		}
	}
}

// surplus returns the shares that should go and can go now, and why.
func (s *Scheduler) surplus(m *model, now time.Time) (due []*share, why string) {
	placed := m.placed()
	least := max(m.floor(), 1)
	switch {
	case slices.ContainsFunc(m.replicas, (*replica).displaced):
		if len(placed) >= least || m.stranded {
			due, why = m.displacedShares(), "its device is being drained"
		}
	case len(placed) > m.ceiling():
		due, why = s.spare(m, placed, len(placed)-m.ceiling()), "it has more replicas than its max_replicas"
	case len(placed) > least && lasted(m.traffic.spareSince, s.tuning.ScaleDownAfter, now):
		due, why = s.spare(m, placed, 1), "its requests have slackened"
	case m.policy.IdleTTL > 0 && len(placed) > m.floor() && m.order == nil:
		due, why = m.expired(placed, now), fmt.Sprintf("it has been idle for its idle_ttl of %s", units.Duration(m.policy.IdleTTL))
	}
	return slices.DeleteFunc(due, func(sh *share) bool { return !sh.replica.removable(now) }), why
}

func (m *model) displacedShares() (due []*share) {
	for _, r := range m.replicas {
		// A part leaves after its users have moved, or has another place on their server, or with them as a last resort.
		users := r.users()
		hasPlace := !r.fixed && slices.ContainsFunc(r.shares, func(sh *share) bool { return !sh.device.draining })
		if len(users) > 0 && !hasPlace && slices.ContainsFunc(users, (*replica).displaced) {
			continue
		}
		for _, sh := range r.shares {
			if sh.device.draining {
				due = append(due, sh)
			}
		}
	}
	return due
}

// spare picks up to n of the placed shares to give up: the out of date first, then the newest.
func (s *Scheduler) spare(m *model, placed []*share, n int) []*share {
	home := s.home(m)
	placed = slices.DeleteFunc(placed, func(sh *share) bool {
		r := sh.replica
		anchor := r.shares[0]
		if own := r.shareOn(home); own != nil {
			anchor = own
		}
		return sh.device == home || r.inherited || sh == anchor && len(r.users()) > 0
	})
	slices.Reverse(placed)
	outdated := func(sh *share) int64 { return when(sh.replica.revision != m.revision(), 1) }
	slices.SortStableFunc(placed, func(a, b *share) int { return cmp.Compare(outdated(b), outdated(a)) })
	return placed[:min(n, len(placed))]
}

func (m *model) expired(placed []*share, now time.Time) []*share {
	if m.irreplaceable() {
		return nil
	}
	return slices.DeleteFunc(placed[m.floor():], func(sh *share) bool {
		r := sh.replica
		return now.Sub(latest(r.since, m.traffic.lastUsed)) < m.policy.IdleTTL || len(r.users()) > 0
	})
}

// irreplaceable reports whether the model's replicas hold the last files that are known to load.
func (m *model) irreplaceable() bool { return m.failure.rejected || m.fileProblem() != nil }

func (s *Scheduler) retireAll(m *model, why string, now time.Time) {
	for _, r := range m.replicas {
		if r.removable(now) {
			s.retire([]*replica{r}, why)
		}
	}
}
