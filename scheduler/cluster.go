package scheduler

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/route"
)

// tenure is a server's time in the scheduler.
type tenure struct {
	cancel    context.CancelFunc // nil until Run
	tasks     sync.WaitGroup
	vacatedAt time.Time
}

// AddServer adds a server, before Run or during it. It refuses one whose name or device another has.
func (s *Scheduler) AddServer(source fleet.Server) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	spec := source.Spec()
	switch {
	case s.stopped:
		return errStopping
	case len(spec.Devices) == 0:
		return invalid("server %s has no device", spec.Name)
	case s.server(spec.Name) != nil:
		return invalid("there is a server named %s already; rename one", spec.Name)
	}
	for _, info := range spec.Devices {
		if d := s.devices[info.ID]; d != nil {
			return invalid("device %s belongs to server %s already; run one agent or gateway for each device", d.ID, d.server.Name)
		}
	}
	if srv := s.addServer(source); s.life != nil {
		s.runServer(srv)
	}
	return nil
}

// Vacate drains a server that is about to be removed, and stores nothing. It does
// not wait, but reports whether all the models that can move have done so.
func (s *Scheduler) Vacate(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	srv := s.server(name)
	if srv == nil || srv.link == nil || !srv.link.explicit {
		return true
	}
	if srv.tenure.vacatedAt.IsZero() {
		srv.tenure.vacatedAt = time.Now()
		s.wake.send()
	}
	for _, d := range srv.devices {
		d.draining = true
	}
	for _, r := range srv.link.replicas {
		if !r.outstays(srv.tenure.vacatedAt) {
			return false
		}
	}
	return true
}

// RemoveServer forgets a server. Its models are loaded elsewhere if they are in use.
func (s *Scheduler) RemoveServer(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	srv := s.server(name)
	if srv == nil {
		return
	}
	left := errors.New("it has left")
	if srv.link != nil {
		s.lose(srv.link, left)
	}
	s.markDown(srv, left)
	if srv.tenure.cancel != nil {
		srv.tenure.cancel()
		s.unlocked(srv.tenure.tasks.Wait)
	}
	// A copy, since others may be part of the way through the slice.
	s.servers = slices.DeleteFunc(slices.Clone(s.servers), func(other *server) bool { return other == srv })
	for _, d := range srv.devices {
		delete(s.devices, d.ID)
	}
}

// Starting reports whether the first contact with the servers, at which their models are adopted, is still under way.
func (s *Scheduler) Starting() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	starting, _ := s.startup(time.Now()) // Run returns the error
	return starting
}

// Count adds requests that other gateways have routed to a model's demand. It takes no lock.
func (s *Scheduler) Count(name string, requests uint64) {
	if m := s.known(name); m != nil {
		m.routes.Count(requests)
	}
}

// Changed passes a route's change on to Options.Feed.
func (o routeOwner) Changed() {
	s, r, m := o.s, o.r, o.r.model
	if s.opts.Feed == nil {
		return
	}
	c := route.Change{Route: r.route, Gone: r.gone || r.dead, Loading: r.changing, Model: m.name, Revision: m.revision(), Stateful: m.stateful.Load()}
	if m.files != nil && m.settings.Upload == nil {
		c.Versions = m.files.Versions
	}
	if c.Stateful {
		c.SequenceIdle = s.sequenceIdle(m) + sequenceMargin
	}
	s.opts.Feed(c)
}
