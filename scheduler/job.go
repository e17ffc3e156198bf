package scheduler

import (
	"errors"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
)

// errReplan ends a job whose plan no longer holds. Its model's waiters keep their place.
var errReplan = errors.New("the plan no longer holds")

// job is a plan under way: evict these, then load those.
type job struct {
	model   *model
	link    *link
	plan    *api.Plan
	victims []*replica
	loads   []*load // parts first
}

// load is one call to Triton that is to leave a replica on some devices.
type load struct {
	replica *replica
	devices []*device
	parts   []*model
	fresh   bool // the server does not have the model yet
	plan    *api.Plan
}

// commit books a plan, so that no later one counts on the same memory, and starts it.
func (s *Scheduler) commit(in *intent, plan *api.Plan, now time.Time) {
	m := in.model
	j := &job{model: m, link: s.devices[plan.Device].server.link, plan: plan}
	if j.link == nil {
		return
	}
	for _, e := range plan.Evict {
		victim := j.link.replicas[s.models[e.Model]]
		victim.claimed = true
		j.victims = append(j.victims, victim)
	}
	for _, p := range plan.Load {
		l := s.loadOf(j, s.models[p.Model])
		d := s.devices[p.Device]
		pending := l.replica.shareOn(d) == nil
		sh := l.replica.occupy(d)
		sh.reserved, sh.pending = p.Bytes, pending
		l.devices = l.replica.devices()
	}
	if in.replica != nil {
		s.loadOf(j, m).devices, in.replica.reread = in.keep, false
	}
	m.loading, m.lastPlan, m.stranded = true, plan, false
	m.traffic.queuedSince = time.Time{}
	if in.urgent && len(m.replicas) == 1 {
		s.noteReload(m, now)
	}
	s.spawn(func() { s.execute(j) })
}

// loadOf returns the job's load of a model, which it adds if need be.
func (s *Scheduler) loadOf(j *job, m *model) *load {
	if i := slices.IndexFunc(j.loads, func(l *load) bool { return l.replica.model == m }); i >= 0 {
		return j.loads[i]
	}
	l := &load{replica: j.link.replicas[m], plan: j.plan}
	if l.replica == nil {
		l.replica, l.fresh = s.newReplica(m, j.link), true
	}
	l.replica.changing = true
	l.parts = s.needed(m)
	for _, part := range l.parts {
		if !slices.Contains(l.replica.needs, part) {
			l.replica.need(append(l.replica.needs, part)) // the old copy's stay until the new one serves
		}
	}
	j.loads = append(j.loads, l)
	return l
}

func (s *Scheduler) execute(j *job) {
	err := s.evict(j)
	for i, l := range j.loads {
		if err == nil {
			err = s.run(l, j.loads[i+1:])
		}
		l.finish(err)
	}
	if err != nil {
		s.wake.send()
		s.unlocked(func() { time.Sleep(quickLook) }) // so that a plan that keeps failing cannot spin
		j.model.retryAt = time.Now().Add(retryPause)
	}
	j.model.loading = false
}

// evict lets the job's victims serve out their minimum stay, and removes them.
func (s *Scheduler) evict(j *job) error {
	if len(j.victims) == 0 {
		return nil
	}
	var stay time.Duration
	for _, r := range j.victims {
		stay = max(stay, time.Until(r.since.Add(s.tuning.MinStay)))
	}
	if stay > 0 {
		s.pause(j.link.ctx, stay)
	}
	if !s.remove(j.link, j.victims, j.plan) {
		return errReplan
	}
	for _, r := range j.victims {
		r.model.evictedAt = time.Now()
	}
	return nil
}

// finish gives back whatever a load has reserved and not used.
func (l *load) finish(err error) {
	r := l.replica
	r.changing = false
	if r.stuck {
		return
	}
	for _, sh := range slices.Clone(r.shares) {
		sh.reserved, sh.started = 0, false
		if sh.pending {
			sh.remove()
		}
	}
	if err != nil && l.fresh {
		r.drop()
	}
}
