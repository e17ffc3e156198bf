package scheduler

import (
	"slices"
	"time"

	"github.com/berth-gateway/berth/discover"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/route"
)

// server is one Triton, across its restarts.
type server struct {
	fleet.Spec
	source  fleet.Server
	devices []*device
	tenure  tenure

	link      *link // nil unless it is live
	health    api.Health
	trouble   error // why it is down or restarting
	downAt    time.Time
	contacted bool     // it has been live before
	listed    []string // sorted: the models in its own repository

	asked        signal // for a reading
	askedAt      time.Time
	readingSince time.Time // zero unless one is being taken
	readAt       time.Time
	hostFree     discover.Size
}

func (s *Scheduler) addServer(source fleet.Server) *server {
	srv := &server{Spec: source.Spec(), source: source, health: api.Starting, asked: newSignal()}
	for i, info := range srv.Devices {
		d := newDevice(info, srv, i, s.tuning.Reserve)
		d.draining = s.state.drained[d.ID]
		srv.devices, s.devices[d.ID] = append(srv.devices, d), d
	}
	lacks := func(id string) bool { return s.devices[id] == nil || s.devices[id].server != srv }
	for _, h := range s.state.history {
		if slices.ContainsFunc(h.Lands[srv.Name], lacks) {
			delete(h.Lands, srv.Name) // it has other GPUs now, and the next load shows which are taken
		}
	}
	s.servers = append(s.servers, srv)
	return srv
}

// runs reports whether the server has a backend, or may have.
func (srv *server) runs(backend string) bool {
	return srv.Backends == nil || backend == "" || backend == "ensemble" || slices.Contains(srv.Backends, backend)
}

func (srv *server) lists(name string) bool {
	_, found := slices.BinarySearch(srv.listed, name)
	return found
}

func (s *Scheduler) publishServers() {
	var live []*route.Server
	for _, srv := range s.servers {
		if srv.link != nil {
			live = append(live, srv.link.address)
		}
	}
	s.live.Store(&live)
	s.wake.send()
}

func (s *Scheduler) server(name string) *server {
	if i := slices.IndexFunc(s.servers, func(srv *server) bool { return srv.Name == name }); i >= 0 {
		return s.servers[i]
	}
	return nil
}

// Servers returns the live servers. Do not change the slice.
func (s *Scheduler) Servers() []*route.Server {
	if live := s.live.Load(); live != nil {
		return *live
	}
	return nil
}
