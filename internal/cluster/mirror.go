package cluster

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/internal/route"
)

// shunTime is how long a gateway without a leader avoids a replica that has failed a request.
const shunTime = 5 * time.Second

// mirrored is a gateway's copy of one model. Only routes and the atomics may be read without the gateway's mutex.
type mirrored struct {
	name      string
	routes    route.Set
	view      atomic.Pointer[modelView]
	accounted atomic.Uint64 // the part of the routes' requests that the leader knows of
	copies    map[string]*routeCopy
}

// routeCopy is a copy of one route, and its owner.
type routeCopy struct {
	*route.Route
	gateway   *Gateway
	model     *mirrored
	host      *mirroredServer
	view      routeView
	announced chan struct{} // closed once the proxy has been told of the model's latest load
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
	fresh := u.Mark.Term != g.seen.Term
	if fresh {
		for _, m := range g.loaded {
			if u.Models[m.name] == nil {
				g.set(m.name, new(modelView), fresh)
			}
		}
	}
	var opened []*routeCopy
	for name, view := range u.Models {
		opened = append(opened, g.set(name, view, fresh)...)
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
	m.copies = make(map[string]*routeCopy, len(view.Routes))
	var routes []*route.Route
	for _, v := range view.Routes {
		s, c := g.servers[v.Server], old[v.Server]
		switch {
		case s == nil:
			continue
		case c == nil || c.Server() != s.Server:
			c = &routeCopy{gateway: g, model: m, host: s}
			c.Route = route.New(s.Server, c)
		case !newTerm && c.view.ClosedAt != v.ClosedAt, newTerm && before.Revision != view.Revision:
			c.Close() // it was loaded anew, and an open stream would keep the old copy in memory
		}
		c.view, m.copies[v.Server], routes = v, c, append(routes, c.Route)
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
	for server, c := range old {
		if m.copies[server] != c {
			c.Close()
		}
	}
	if g.loaded[name] = m; len(routes) == 0 && m.routes.Requests() == m.accounted.Load() {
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

// report says what this gateway has done. With all, it repeats the steps that it has reported before.
func (g *Gateway) report(all bool) report {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Since(g.began)
	r := report{
		Gateway: g.name, Clock: now, Seen: g.seen, Requests: map[string]uint64{}, Busy: map[string]map[string]int{},
		Steps: g.reportSteps(now, all), Tickets: maps.Clone(g.tickets), LastTicket: g.lastTicket,
	}
	for name, m := range g.loaded {
		if n := int64(m.routes.Requests() - m.accounted.Load()); n > 0 {
			r.Requests[name] = uint64(n)
			m.accounted.Add(uint64(n))
		}
		if len(m.copies) == 0 {
			delete(g.loaded, name)
		}
		for server, c := range m.copies {
			if !c.Idle() {
				if r.Busy[name] == nil {
					r.Busy[name] = map[string]int{}
				}
				r.Busy[name][server] = max(c.InFlight(), 1)
			}
		}
	}
	return r
}

// Drained does nothing, since the next report shows it.
func (c *routeCopy) Drained() {}

// Report has the leader check the replica. Without a leader, the model's other replicas take its requests for a while.
func (c *routeCopy) Report(ctx context.Context, f route.Fault) {
	g, m := c.gateway, c.model
	checked, err := ask(ctx, g, faultCall, fault{m.name, c.Server().Name, f})
	if err == nil && g.catchUp(ctx, checked.Mark) || ctx.Err() != nil || f == route.OutOfMemory {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.ContainsFunc(slices.Collect(maps.Values(m.copies)), func(other *routeCopy) bool { return other != c && other.IsOpen() }) {
		return
	}
	c.Close()
	time.AfterFunc(shunTime, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if m.copies[c.Server().Name] == c && c.view.Open {
			c.Open()
		}
	})
}
