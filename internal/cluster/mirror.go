package cluster

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/internal/route"
)

// mirrored is a gateway's copy of one model. Only routes and the atomics may be read without the gateway's mutex.
type mirrored struct {
	name      string
	routes    route.Set
	view      atomic.Pointer[modelView]
	accounted atomic.Uint64 // the part of the routes' requests that the leader knows of
	copies    routeCopies
}

type mirroredServer struct {
	*route.Server
	view       serverView
	announcing sync.Mutex // one at a time, or adopting its models would open a connection for each
}

func (g *Gateway) model(name string) *mirrored {
	v, _ := g.models.Load(name)
	m, _ := v.(*mirrored)
	return m
}

// apply brings the copy up to date. A server or route that a new leader has adopted is kept, with the requests on it.
func (g *Gateway) apply(ctx context.Context, u update) {
	old := g.servers
	if u.Servers != nil {
		g.servers = g.connect(ctx, *u.Servers)
	}
	g.mu.Lock()
	newTerm := u.Mark.Term != g.seen.Term
	if newTerm {
		for _, m := range g.loaded {
			if u.Models[m.name] == nil {
				g.set(m.name, new(modelView), newTerm)
			}
		}
	}
	var opened []*routeCopy
	for name, view := range u.Models {
		opened = append(opened, g.set(name, view, newTerm)...)
	}
	g.announce(ctx, opened)
	g.seen = u.Mark
	g.changed.flash()
	g.mu.Unlock()

	for name, s := range old {
		if g.servers[name] != s {
			g.observer.ServerDown(s.Server)
		}
	}
}

func (g *Gateway) connect(ctx context.Context, views []serverView) map[string]*mirroredServer {
	servers, live := make(map[string]*mirroredServer, len(views)), make([]*route.Server, len(views))
	for i, v := range views {
		s := g.servers[v.Name]
		if s == nil || !reflect.DeepEqual(s.view, v) {
			s = &mirroredServer{Server: g.reach(v), view: v}
			g.observer.ServerUp(ctx, s.Server)
		}
		servers[v.Name], live[i] = s, s.Server
	}
	g.live.Store(&live)
	return servers
}

// reach finds a server's TLS settings, which do not travel: an agent's follow from its name, and the others are in the config.
func (g *Gateway) reach(v serverView) *route.Server {
	s := &route.Server{Name: v.Name, HTTP: v.HTTP, GRPC: v.GRPC, Metrics: v.Metrics, Managed: v.Managed, Local: v.Local, Devices: v.Devices}
	if _, _, ok := peer.ParseName(v.TLSName); ok {
		s.TLS = g.identity.Client(v.TLSName)
		return s
	}
	cfg := g.options.Scheduler.Config
	for _, c := range cfg.Servers {
		if c.Name == v.Name {
			s.TLS = c.TLS
			return s
		}
	}
	for _, c := range cfg.Cluster.DNS {
		if c.Name == serviceOf(v.Name) {
			s.TLS = c.TLS
		}
	}
	return s
}

// set gives a model the routes of a view, and returns those that lead to a new load.
func (g *Gateway) set(name string, view *modelView, newTerm bool) (opened []*routeCopy) {
	m := g.model(name)
	if m == nil {
		m = &mirrored{name: name}
		m.view.Store(view)
		g.models.Store(name, m)
	}
	before, old := m.view.Swap(view), m.copies
	m.copies = make(routeCopies, 0, len(view.Routes))
	var routes []*route.Route
	for _, v := range view.Routes {
		s, c := g.servers[v.Server], old.on(v.Server)
		switch {
		case s == nil:
			continue
		case c == nil || c.Server() != s.Server:
			c = &routeCopy{gateway: g, model: m, host: s}
			c.Route = route.New(s.Server, c)
		case !newTerm && c.view.ClosedAt != v.ClosedAt, newTerm && before.Revision != view.Revision:
			c.Close() // it was loaded anew, and an open stream would keep the old copy in memory
		}
		c.view = v
		m.copies, routes = append(m.copies, c), append(routes, c.Route)
		c.SetDevices(v.Devices)
		if !v.Open {
			c.Close()
		} else if !c.IsOpen() {
			c.Open()
			// Only leaders load into an agent's server, so what is adopted there was described when it loaded.
			if v.Loaded || !s.Managed || before.Revision != view.Revision {
				opened = append(opened, c)
			}
		}
	}
	m.routes.Store(routes)
	for _, c := range old {
		if !slices.Contains(m.copies, c) {
			c.Close()
		}
	}
	if len(routes) > 0 || m.routes.Requests() != m.accounted.Load() {
		g.loaded[name] = m
	} else {
		delete(g.loaded, name)
	}
	return opened
}

// announce tells the proxy of loads. That takes calls to their servers, which must not hold up the next update.
func (g *Gateway) announce(ctx context.Context, opened []*routeCopy) {
	if len(opened) == 0 {
		return
	}
	done := make(chan struct{})
	for _, c := range opened {
		c.announced = done
	}
	g.tasks.Go(func() {
		defer close(done)
		for _, c := range opened {
			c.host.announcing.Lock()
			g.observer.Loaded(ctx, c.Server(), c.model.name)
			c.host.announcing.Unlock()
		}
	})
}
