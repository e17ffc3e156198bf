package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/peer"
)

// eventsLinger is how long events are gathered into one answer.
const eventsLinger = 20 * time.Millisecond

var errNotLeading = fmt.Errorf("%w from a leader: that gateway does not lead", peer.ErrUnreachable)

func (g *Gateway) methods() *http.ServeMux {
	mux := http.NewServeMux()
	handle(g, mux, syncCall, (*hub).sync)
	handle(g, mux, acquireCall, (*hub).acquire)
	handle(g, mux, stepCall, (*hub).step)
	handle(g, mux, faultCall, (*hub).fault)
	handle(g, mux, eventsCall, (*hub).events)
	handle(g, mux, joinCall, func(h *hub, ctx context.Context, hello json.RawMessage) (api.Welcome, error) {
		return h.leader.Join(ctx, hello)
	})
	handle(g, mux, modelCall, func(h *hub, _ context.Context, name string) (api.Model, error) { return h.leader.Model(name) })
	handle(g, mux, modelsCall, func(h *hub, _ context.Context, _ peer.None) ([]api.Model, error) { return h.leader.Models(), nil })
	handle(g, mux, devicesCall, func(h *hub, _ context.Context, _ peer.None) ([]api.Device, error) { return h.leader.Devices(), nil })
	handle(g, mux, explainCall, func(h *hub, _ context.Context, name string) (api.Explanation, error) { return h.leader.Explain(name) })
	handle(g, mux, loadCall, func(h *hub, ctx context.Context, c command) (api.LoadResult, error) {
		return h.leader.Load(ctx, c.Name, c.Load)
	})
	handle(g, mux, unloadCall, func(h *hub, ctx context.Context, c command) (api.Model, error) {
		return h.leader.Unload(ctx, c.Name, c.Dependents)
	})
	handle(g, mux, evictCall, func(h *hub, ctx context.Context, c command) (api.Model, error) { return h.leader.Evict(ctx, c.Name) })
	handle(g, mux, drainCall, func(h *hub, ctx context.Context, c command) (api.Device, error) {
		return h.leader.Drain(ctx, c.Name, c.Undo)
	})
	return mux
}

// handle answers a method while this gateway leads.
func handle[In, Out any](g *Gateway, mux *http.ServeMux, m peer.Method[In, Out], answer func(*hub, context.Context, In) (Out, error)) {
	m.Handle(mux, func(ctx context.Context, in In) (none Out, err error) {
		h := g.hub.Load()
		if h == nil || !h.open() {
			return none, errNotLeading
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(h.ctx, cancel)()
		out, err := answer(h, ctx, in)
		if !h.open() {
			return none, errNotLeading
		}
		return out, err
	})
}

// open reports whether the hub may speak for the cluster. Before it has adopted
// the servers' models, and as it lets go of them, it would tell of routes that are fine as gone.
func (h *hub) open() bool {
	if !h.started.Load() && !h.leader.Starting() {
		h.started.Store(true)
	}
	return h.started.Load() && h.ctx.Err() == nil && h.leader.check() == nil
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

// events waits for the events after a mark.
func (h *hub) events(ctx context.Context, after mark) (events, error) {
	news := events{Term: h.leader.self.Term}
	if after.Term != 0 && after.Term != news.Term {
		after.Version = 0 // it is an earlier leader's
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for e := range h.leader.Events(ctx, after.Version) {
		if news.Events = append(news.Events, e); len(news.Events) == 1 {
			time.AfterFunc(eventsLinger, cancel)
		}
	}
	return news, nil
}
