package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/clock"
	"github.com/berth-gateway/berth/internal/peer"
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
		if time.Since(missedAt) > min(leaderPatience, g.options.Scheduler.Config.Timeouts.ColdWait) || !clock.Sleep(ctx, retryPause) {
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
