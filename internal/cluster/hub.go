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

// sync takes a report, and answers with the news as soon as there is any.
func (h *hub) sync(ctx context.Context, r report) (update, error) {
	for name, n := range r.Requests {
		h.leader.Count(name, n)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	first := r.Seen.Term != h.mark.Term
	if first {
		r.Seen.Version = 0
	}
	h.take(r)

	ctx, cancel := context.WithTimeout(ctx, reportEvery)
	defer cancel()
	h.published.await(ctx, &h.mu, func() bool { return first || h.mark.Version > r.Seen.Version })
	u := update{Mark: h.mark, Models: map[string]*modelView{}}
	if first || h.serversAt > r.Seen.Version {
		u.Servers = new(append([]serverView{}, h.servers...))
	}
	if h.mark.Version > r.Seen.Version {
		for name, e := range h.models {
			if e.viewAt > r.Seen.Version {
				u.Models[name] = e.view
			}
		}
	}
	return u, nil
}

// acquire waits for a load as a request on this host would.
func (h *hub) acquire(ctx context.Context, c claim) (grant, error) {
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	lease, err := h.leader.Acquire(ctx, c.Model)
	if err != nil {
		return grant{}, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.follower(c.Gateway)
	f.grants[lease] = c.Ticket
	return grant{h.mark, lease.Server().Name}, nil
}

// fault has the scheduler check what a gateway's request has met.
func (h *hub) fault(ctx context.Context, f fault) (grant, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e := h.models[f.Model]; e != nil && e.route(f.Server) != nil {
		lease := e.route(f.Server).route.Join()
		lease.Release()
		unlocked(&h.mu, func() { lease.Report(ctx, f.Fault) })
	}
	return grant{Mark: h.mark}, nil
}

// beacon wakes all who wait for a change to what a mutex guards. That mutex guards it too.
type beacon struct{ next chan struct{} }

func (b *beacon) flash() {
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// await gives up mu until done holds, and reports false if ctx ends first.
func (b *beacon) await(ctx context.Context, mu *sync.Mutex, done func() bool) bool {
	for !done() {
		if ctx.Err() != nil {
			return false
		}
		if b.next == nil {
			b.next = make(chan struct{})
		}
		next := b.next
		unlocked(mu, func() {
			select {
			case <-next:
			case <-ctx.Done():
			}
		})
	}
	return true
}

func unlocked(mu *sync.Mutex, work func()) {
	mu.Unlock()
	defer mu.Lock()
	work()
}
