package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/internal/agent"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/etcd"
	"github.com/berth-gateway/berth/internal/peer"
)

// eventsLinger is how long events are gathered into one answer.
const eventsLinger = 20 * time.Millisecond

var errNotLeading = fmt.Errorf("%w from a leader: that gateway does not lead", peer.ErrUnreachable)

// campaign keeps this gateway listed in etcd, and leads whenever it is elected.
func (g *Gateway) campaign(ctx context.Context) {
	for {
		err := g.options.Etcd.Campaign(ctx, g.name, g.lead)
		if ctx.Err() != nil {
			return
		}
		g.log.Warn("this gateway is out of the election, and enters it again", zap.Error(err))
		sleep(ctx, reportEvery)
	}
}

func (g *Gateway) lead(ctx context.Context, term *etcd.Term) (err error) {
	h := newHub(ctx, term.Number, g.name, &g.members)
	o := g.options.Scheduler
	o.Store, o.Feed, o.Servers = term.Store, h.feed, nil
	for _, server := range g.options.Scheduler.Servers {
		o.Servers = append(o.Servers, fenced{server, term.Check})
	}
	if h.leader, err = newLeader(ctx, o, agent.Leader{Identity: g.identity, Term: term.Number}, term.Check); err != nil {
		return err
	}
	g.configuring.Lock()
	h.leader.Configure(g.configured)
	g.hub.Store(h)
	g.configuring.Unlock()
	defer g.hub.Store(nil)

	g.log.Info("leading", zap.Int64("term", term.Number))
	return h.leader.Run(ctx, h)
}

// open reports whether the hub may speak for the cluster. Before it has adopted
// the servers' models, and as it lets go of them, it would tell of routes that are fine as gone.
func (h *hub) open() bool {
	if !h.started.Load() && !h.leader.Starting() {
		h.started.Store(true)
	}
	return h.started.Load() && h.ctx.Err() == nil && h.leader.check() == nil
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

// events waits for the events after a mark.
func (h *hub) events(ctx context.Context, after mark) (events, error) {
	news := events{Term: h.leader.self.Term}
	if cmp.Or(after.Term, news.Term) != news.Term {
		after.Version = 0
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
