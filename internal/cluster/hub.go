package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-gateway/berth/internal/route"
)

// reportEvery is how long the hub keeps a gateway waiting for news, and so how late its demand is known.
const reportEvery = 250 * time.Millisecond

// hub is the leader's side of the gateways' copies, for one term. The scheduler
// calls it with its own mutex held, so the hub never calls the scheduler under mu.
type hub struct {
	leader  *Leader
	ctx     context.Context // ends with the term
	self    string
	members *atomic.Pointer[[]string] // the gateways that etcd lists
	started atomic.Bool

	mu        sync.Mutex
	mark      mark
	published beacon // a new version
	reported  beacon // a report
	servers   []serverView
	serversAt uint64
	models    map[string]*entry
	active    map[*entry]bool // those with a hold or a sequence to look after
	followers map[string]*follower
}

func newHub(ctx context.Context, term int64, self string, members *atomic.Pointer[[]string]) *hub {
	return &hub{
		ctx: ctx, self: self, members: members, mark: mark{Term: term},
		models: map[string]*entry{}, active: map[*entry]bool{}, followers: map[string]*follower{},
	}
}

// entry is one model.
type entry struct {
	name      string
	view      *modelView
	viewAt    uint64
	routesAt  uint64 // when its routes last changed
	routes    []*held
	sequences map[string]*pin
}

// held is a route, and how much of its count is the hub's.
type held struct {
	routeView
	route             *route.Route
	leases, sequences int
}

func (e *entry) route(server string) *held {
	if i := slices.IndexFunc(e.routes, func(r *held) bool { return r.Server == server }); i >= 0 {
		return e.routes[i]
	}
	return nil
}

func (h *hub) advance() uint64 {
	h.mark.Version++
	h.published.flash()
	return h.mark.Version
}

// ServerUp publishes a server, before any route to it.
func (h *hub) ServerUp(_ context.Context, s *route.Server) {
	view := serverView{Name: s.Name, HTTP: s.HTTP, GRPC: s.GRPC, Metrics: s.Metrics, Managed: s.Managed, Local: s.Local, Devices: s.Devices}
	if s.TLS != nil {
		view.TLSName = s.TLS.ServerName
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.servers, h.serversAt = append(h.servers, view), h.advance()
}

// ServerDown withdraws a server, after every route to it.
func (h *hub) ServerDown(s *route.Server) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.servers = slices.DeleteFunc(slices.Clone(h.servers), func(view serverView) bool { return view.Name == s.Name })
	h.serversAt = h.advance()
}

// Loaded does nothing, since each gateway tells its own proxy when a route opens.
func (h *hub) Loaded(context.Context, *route.Server, string) {}

// feed publishes a change. A route that has closed is held before the scheduler can find it idle.
func (h *hub) feed(c route.Change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := h.models[c.Model]
	if e == nil {
		e = &entry{name: c.Model}
		h.models[c.Model] = e
	}
	i := slices.IndexFunc(e.routes, func(r *held) bool { return r.route == c.Route })
	open := c.Route.IsOpen()
	switch {
	case i < 0 && (c.Gone || !open):
		return // no gateway has heard of it
	case i < 0:
		i, e.routes = len(e.routes), append(e.routes, &held{route: c.Route})
	}
	r := e.routes[i]
	e.routesAt = h.advance()
	if r.Open && !open {
		r.ClosedAt = e.routesAt
	}
	r.Server, r.Devices, r.Open = c.Route.Server().Name, c.Route.Devices(), open
	r.Loaded = r.Loaded || c.Loading
	if c.Gone {
		r.hold(0, 0)
		e.routes = slices.Delete(e.routes, i, i+1)
	}

	view := &modelView{Revision: c.Revision, Versions: c.Versions, Stateful: c.Stateful, SequenceIdle: c.SequenceIdle, Unsettled: c.Stateful}
	for _, r := range e.routes {
		view.Routes = append(view.Routes, r.routeView)
	}
	e.view, e.viewAt = view, e.routesAt
	h.review(e, h.seenByAll())
}
