package scheduler

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/repository"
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
	for pause := indexEvery; l.relist.wait(l.ctx, pause); {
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

// index returns the state of each model that keep accepts: that of its most lively version, or "" if it was never loaded.
func (s *Scheduler) index(l *link, keep func(name string) bool) (states map[string]tritonclient.ModelState, err error) {
	order := []tritonclient.ModelState{"", tritonclient.StateUnavailable, tritonclient.StateUnloading, tritonclient.StateReady, tritonclient.StateLoading}
	err = s.call(l.ctx, callTimeout, func(ctx context.Context) error {
		entries, err := l.conn.Index(ctx)
		states = map[string]tritonclient.ModelState{}
		for _, e := range entries {
			if keep(e.Name) && slices.Index(order, e.State) >= slices.Index(order, states[e.Name]) {
				states[e.Name] = e.State
			}
		}
		return err
	})
	return states, err
}

func (s *Scheduler) reconcile(l *link) error {
	begun := time.Now()
	states, err := s.index(l, func(name string) bool { return repository.CheckName(name) == nil })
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
			if s.reconcileReplica(r, state); r.gone && state == tritonclient.StateUnloading {
				foreign[name] = transition{state, begun}
			}
		case state == tritonclient.StateReady:
			// Until it is adopted, plans must wait for it as for another's load.
			found, foreign[name] = append(found, m), transition{tritonclient.StateLoading, begun}
		case state == tritonclient.StateLoading || state == tritonclient.StateUnloading:
			if foreign[name] = l.foreign[name]; foreign[name].state != state {
				foreign[name] = transition{state, begun}
			}
		}
	}
	for name, was := range l.foreign {
		if was.state == tritonclient.StateUnloading && foreign[name] != was {
			l.freedAt = time.Now()
		}
	}
	l.foreign = foreign
	s.adopt(l, found)
	for _, m := range found {
		delete(l.foreign, m.name)
	}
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
