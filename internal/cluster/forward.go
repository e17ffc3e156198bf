package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/internal/route"
)

const (
	// leaderPatience is how long a call waits for a leader. An election is over well within it.
	leaderPatience = 12 * time.Second
	readTimeout    = 10 * time.Second
	retryPause     = 100 * time.Millisecond
)

var errNoLeader = &api.Error{Code: api.CodeUnavailable, RetryAfter: 5 * time.Second,
	Message: "no gateway leads just now, so only models that are already loaded can be served; try again, and if this lasts, check that etcd is up and the gateways reach it"}

// ask makes one call to the leader, and fails at once if there is none.
func ask[In, Out any](ctx context.Context, g *Gateway, method peer.Method[In, Out], in In) (out Out, err error) {
	leader := g.leader.Load()
	if leader == nil {
		return out, errNoLeader
	}
	if out, err = method.Call(ctx, leader, in); errors.Is(err, peer.ErrUnreachable) {
		return out, errNoLeader
	}
	return out, err
}

// forward is ask that waits out an election. Every call that it makes is safe to repeat.
func forward[In, Out any](ctx context.Context, g *Gateway, method peer.Method[In, Out], in In) (Out, error) {
	var missedAt time.Time
	for {
		out, err := ask(ctx, g, method, in)
		if !errors.Is(err, errNoLeader) {
			return out, err
		}
		missedAt = cmp.Or(missedAt, time.Now())
		if time.Since(missedAt) > min(leaderPatience, g.options.Scheduler.Config.Timeouts.ColdWait) || !sleep(ctx, retryPause) {
			return out, err
		}
	}
}

// read is ask for a method of the proxy's that has no context.
func read[In, Out any](g *Gateway, method peer.Method[In, Out], in In) (Out, error) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	return ask(ctx, g, method, in)
}

// catchUp waits until the copy is as new as m, and reports false if the leader is lost first.
func (g *Gateway) catchUp(ctx context.Context, m mark) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	reached := func() bool { return g.seen.Term == m.Term && g.seen.Version >= m.Version }
	g.changed.await(ctx, &g.mu, func() bool { return reached() || g.seen.Term > m.Term || g.leader.Load() == nil })
	return reached()
}

// AcquireStep leases a replica. It calls the leader only for a model that is cold, or a sequence that may be away from its home.
func (g *Gateway) AcquireStep(ctx context.Context, name string, step route.Step) (*route.Lease, error) {
	if m := g.model(name); m != nil {
		var lease *route.Lease
		if step.Sequence != "" && m.view.Load().Stateful {
			lease = g.leaseStep(ctx, m, step)
			m.routes.Count(1)
		} else {
			lease = m.routes.Acquire()
		}
		if lease != nil {
			return lease, nil
		}
		m.accounted.Add(1) // the leader counts it
	}
	for begun := time.Now(); ctx.Err() == nil; {
		lease, err := g.claim(ctx, name)
		if err != nil {
			return nil, err
		}
		if m := g.model(name); lease != nil && step.Sequence != "" && m.view.Load().Stateful {
			granted := lease
			lease = g.leaseStep(ctx, m, step)
			granted.Release()
		}
		if lease != nil {
			lease.Waited = time.Since(begun)
			return lease, nil
		}
	}
	return nil, ctx.Err()
}

// claim has the leader load a model. It returns no lease if the replica, or the leader, is lost before this gateway has the route.
func (g *Gateway) claim(ctx context.Context, name string) (*route.Lease, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastTicket++
	c := claim{Gateway: g.name, Ticket: g.lastTicket, Model: name}
	g.tickets[c.Ticket] = true
	defer delete(g.tickets, c.Ticket)
	if deadline, ok := ctx.Deadline(); ok {
		c.Timeout = max(time.Until(deadline), 1)
	}

	var granted grant
	var err error
	unlocked(&g.mu, func() {
		if granted, err = forward(ctx, g, acquireCall, c); err == nil && !g.catchUp(ctx, granted.Mark) {
			granted = grant{}
		}
	})
	m := g.model(name)
	if err != nil || m == nil || m.copies[granted.Server] == nil {
		return nil, err
	}
	replica := m.copies[granted.Server]
	lease := replica.Join()
	if announced := replica.announced; announced != nil {
		unlocked(&g.mu, func() {
			select {
			case <-announced:
			case <-ctx.Done():
			}
		})
	}
	return lease, nil
}

// Peek returns a lease if the model is loaded, and else nil. It does not count as demand.
func (g *Gateway) Peek(name string) *route.Lease {
	if m := g.model(name); m != nil {
		return m.routes.Peek()
	}
	return nil
}

// Stateful reports whether a model may have sequences.
func (g *Gateway) Stateful(name string) bool {
	m := g.model(name)
	return m == nil || m.view.Load().Stateful
}

// Servers returns the live servers. Do not change the slice.
func (g *Gateway) Servers() []*route.Server { return *g.live.Load() }

// Ready reports whether a server is live, as far as the last leader knew.
func (g *Gateway) Ready() bool { return len(g.Servers()) > 0 }

// Warm returns what the copy shows of a model that is loaded.
func (g *Gateway) Warm(name string) (status api.Model, warm bool) {
	m := g.model(name)
	if m == nil {
		return status, false
	}
	view := m.view.Load()
	status = api.Model{Name: name, State: api.ModelReady, Ready: true, Revision: view.Revision, Versions: append([]string{}, view.Versions...)}
	for _, r := range view.Routes {
		if r.Open {
			status.Replicas = append(status.Replicas, api.Replica{Model: name, Device: r.Devices, Server: r.Server, State: api.ReplicaReady})
		}
	}
	return status, len(status.Replicas) > 0
}

const leaderless = "no gateway leads, so this is only what was last known"

// Model returns one model's status.
func (g *Gateway) Model(name string) (api.Model, error) {
	status, err := read(g, modelCall, name)
	if known, warm := g.Warm(name); warm && errors.Is(err, errNoLeader) {
		known.Warnings = []string{leaderless}
		return known, nil
	}
	return status, err
}

// Models returns every model's status by name, or without a leader the loaded ones'.
func (g *Gateway) Models() []api.Model {
	list, err := read(g, modelsCall, peer.None{})
	if err == nil {
		return list
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(g.loaded)) {
		if known, warm := g.Warm(name); warm {
			known.Warnings = []string{leaderless}
			list = append(list, known)
		}
	}
	return list
}

// Devices returns every device, or without a leader the names of those that were live.
func (g *Gateway) Devices() []api.Device {
	list, err := read(g, devicesCall, peer.None{})
	if err == nil {
		return list
	}
	for _, s := range g.Servers() {
		for _, id := range s.Devices {
			list = append(list, api.Device{ID: id, Server: s.Name, Health: api.Healthy, Note: leaderless, Replicas: []api.Replica{}})
		}
	}
	slices.SortFunc(list, func(a, b api.Device) int { return strings.Compare(a.Server, b.Server) })
	return list
}

// Events yields the leader's events after an ID until ctx ends. A new leader's count from 1 again.
func (g *Gateway) Events(ctx context.Context, after uint64) iter.Seq[api.Event] {
	return func(yield func(api.Event) bool) {
		for at := (mark{Version: after}); ctx.Err() == nil; {
			news, err := ask(ctx, g, eventsCall, at)
			if err != nil {
				sleep(ctx, retryPause)
			}
			for _, e := range news.Events {
				if at = (mark{news.Term, e.ID}); !yield(e) {
					return
				}
			}
		}
	}
}

// Explain is the leader's.
func (g *Gateway) Explain(name string) (api.Explanation, error) { return read(g, explainCall, name) }

// Load is the leader's.
func (g *Gateway) Load(ctx context.Context, name string, req api.LoadRequest) (api.LoadResult, error) {
	return forward(ctx, g, loadCall, command{Name: name, Load: req})
}

// Unload is the leader's.
func (g *Gateway) Unload(ctx context.Context, name string, dependents bool) (api.Model, error) {
	return forward(ctx, g, unloadCall, command{Name: name, Dependents: dependents})
}

// Evict is the leader's.
func (g *Gateway) Evict(ctx context.Context, name string) (api.Model, error) {
	return forward(ctx, g, evictCall, command{Name: name})
}

// Drain is the leader's.
func (g *Gateway) Drain(ctx context.Context, name string, undo bool) (api.Device, error) {
	return forward(ctx, g, drainCall, command{Name: name, Undo: undo})
}

// Join is the leader's.
func (g *Gateway) Join(ctx context.Context, announcement json.RawMessage) (api.Welcome, error) {
	return ask(ctx, g, joinCall, announcement)
}
