package scheduler

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/repository"
	"github.com/berth-gateway/berth/scheduler/internal/pin"
	"github.com/berth-gateway/berth/tritonclient"
)

const (
	// Each index call lists the repository, so a slow one gets a fiftieth of the time, down to slowestIndex.
	indexEvery   = 2 * time.Second
	slowestIndex = time.Minute
)

// transition is a load or unload that someone else began.
type transition struct {
	state tritonclient.ModelState
	since time.Time
}

// watchIndex keeps the books in line with what a server holds, which others can change.
func (s *Scheduler) watchIndex(l *link) {
	for pause := indexEvery; ; {
		select {
		case <-l.ctx.Done():
			return
		case <-l.relist:
		case <-time.After(pause):
		}
		begun := time.Now()
		s.mu.Lock()
		_ = s.reconcile(l) // the probes judge its health
		s.mu.Unlock()
		pause = min(max(indexEvery, 50*time.Since(begun)), slowestIndex)
	}
}

// relist waits a short while until each server with a repository of its own has been asked for its index since then.
func (s *Scheduler) relist(ctx context.Context, since time.Time) {
	stale := func(srv *server) bool {
		return srv.OwnRepository && (srv.health == api.Starting || srv.link != nil && srv.link.listedAt.Before(since))
	}
	for _, srv := range s.servers {
		if stale(srv) && srv.link != nil {
			srv.link.relist.send()
		}
	}
	s.awaitFor(ctx, time.Second, func() bool { return !slices.ContainsFunc(s.servers, stale) })
}

// index returns each model's state: that of its most lively version, or "" if it was never loaded.
func (s *Scheduler) index(l *link) (states map[string]tritonclient.ModelState, err error) {
	order := []tritonclient.ModelState{"", tritonclient.StateUnavailable, tritonclient.StateUnloading, tritonclient.StateReady, tritonclient.StateLoading}
	err = s.call(l.ctx, callTimeout, func(ctx context.Context) error {
		entries, err := l.conn.Index(ctx)
		states = make(map[string]tritonclient.ModelState, len(entries))
		for _, e := range entries {
			if slices.Index(order, e.State) >= slices.Index(order, states[e.Name]) && repository.CheckName(e.Name) == nil {
				states[e.Name] = e.State
			}
		}
		return err
	})
	return states, err
}

func (s *Scheduler) reconcile(l *link) error {
	begun := time.Now()
	states, err := s.index(l)
	if err != nil || l.ctx.Err() != nil {
		return err
	}
	defer s.wake.send()
	maps.DeleteFunc(l.touched, func(_ string, at time.Time) bool { return at.Before(begun) })
	if l.server.OwnRepository {
		s.setListed(l.server, slices.Sorted(maps.Keys(states)))
	}
	if l.restarted(states) {
		s.lose(l, errors.New("it was restarted"))
		return nil
	}

	var found []*model
	foreign := map[string]transition{}
	for name, state := range states {
		m := s.models[name]
		_, changed := l.touched[name]
		switch r := l.replicas[m]; {
		case m == nil:
		case changed || r != nil && r.dead:
			foreign[name] = l.foreign[name]
		case r != nil:
			s.reconcileReplica(r, state)
		case state == tritonclient.StateReady:
			found = append(found, m)
		case state == tritonclient.StateLoading || state == tritonclient.StateUnloading:
			if foreign[name] = l.foreign[name]; foreign[name].state != state {
				foreign[name] = transition{state, begun}
			}
		}
	}
	l.foreign = foreign
	s.adopt(l, found)
	l.listedAt = begun
	return nil
}

func (s *Scheduler) setListed(srv *server, names []string) {
	if slices.Equal(names, srv.listed) {
		return
	}
	// Servers mostly share a repository, and then one list serves them all.
	if i := slices.IndexFunc(s.servers, func(other *server) bool { return slices.Equal(names, other.listed) }); i >= 0 {
		names = s.servers[i].listed
	}
	srv.listed = names
	for _, name := range names {
		s.enlist(name)
	}
}

// restarted notices a server that came back between two probes: it has forgotten that it ever loaded anything.
func (l *link) restarted(states map[string]tritonclient.ModelState) bool {
	for m, r := range l.replicas {
		_, changed := l.touched[m.name]
		if state, listed := states[m.name]; listed && state == "" && r.staying() && !r.changing && !changed {
			return !slices.ContainsFunc(slices.Collect(maps.Values(states)), func(s tritonclient.ModelState) bool { return s != "" })
		}
	}
	return false
}

func (s *Scheduler) reconcileReplica(r *replica, state tritonclient.ModelState) {
	switch {
	case r.changing || r.claimed || state == tritonclient.StateLoading:
	case r.stuck && state == tritonclient.StateUnloading:
	case r.stuck:
		r.drop() // if it has loaded after all, the next index adopts it
	case state != tritonclient.StateReady:
		s.vanish(r)
	}
}

// vanish drops a replica that its server no longer has.
func (s *Scheduler) vanish(r *replica) {
	s.events.Add(r.event(api.EventWarning, "its server no longer has it, though Berth did not unload it", nil))
	r.model.miss(time.Now())
	r.drop()
	r.link.server.askForReading(time.Now())
	s.wake.send()
}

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
		r.revision, r.uploaded, r.inherited = m.revision(), m.uploaded(), !l.server.contacted
		r.occupy(l.server.devices[0])
		s.learn(r, config, true)
		s.locate(r)
		for _, sh := range r.shares {
			sh.first = true
		}
		l.backends[m.backend()] = true
		r.open()
		s.events.Add(r.event(api.EventAdoption, "it was found loaded", nil))
		adopted = append(adopted, r)
	}
	for _, r := range adopted {
		s.linkParts(r)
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
