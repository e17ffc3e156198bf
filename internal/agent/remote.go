package agent

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/tritonclient"
)

const stopTimeout = 5 * time.Second

// Leader is a gateway that controls agents.
type Leader struct {
	Identity *peer.Identity
	Term     int64
	// HasFiles says that it reads the agents' model repository itself, and need not be told what is in it.
	HasFiles bool
}

// Remote returns an agent's servers as a leader sees them.
func (l Leader) Remote(h Hello) []fleet.Server {
	client := l.Identity.Dial(h.Address, h.ID)
	servers := make([]fleet.Server, len(h.Servers))
	for i, spec := range h.Servers {
		spec.Remote, spec.OwnRepository = true, spec.OwnRepository || !l.HasFiles
		servers[i] = &remote{leader: l, client: client, id: h.ID, address: h.Address, spec: spec}
	}
	return servers
}

type remote struct {
	leader  Leader
	client  *peer.Client
	id      peer.ID
	address string
	spec    fleet.Spec
}

func (r *remote) Spec() fleet.Spec { return r.spec }

func (r *remote) order() order { return order{Term: r.leader.Term, Server: r.spec.Name} }

func (r *remote) Connect(ctx context.Context) (fleet.Conn, error) {
	info, err := connectCall.Call(ctx, r.client, r.order())
	if errors.Is(err, peer.ErrUnreachable) {
		return nil, fmt.Errorf("%w; check that its agent runs, and that gateways can reach it there (see its --listen and --advertise)", err)
	} else if err != nil {
		return nil, err
	}
	return &remoteConn{remote: r, runInfo: info, term: ctx}, nil
}

func (r *remote) Read(ctx context.Context, notBefore time.Time) fleet.Reading {
	sent, o := time.Now(), r.order()
	o.Age = sent.Sub(notBefore)
	got, err := readCall.Call(ctx, r.client, o)
	if err == nil && len(got.Devices) == len(r.spec.Devices) {
		got.Taken = sent.Add(got.Lead)
		return got.Reading
	}
	unknown := fleet.Reading{Taken: sent}
	for range r.spec.Devices {
		unknown.Devices = append(unknown.Devices, fleet.Usage{Problem: "its agent does not answer"})
	}
	return unknown
}

// remoteConn controls one run of an agent's server.
type remoteConn struct {
	*remote
	runInfo
	term   context.Context // ends when the leader lets go of the server
	cutOff atomic.Bool     // a call has gone unanswered
}

func call[Out any](ctx context.Context, c *remoteConn, method peer.Method[order, Out], o order) (Out, error) {
	o.Term, o.Server, o.Run = c.leader.Term, c.spec.Name, c.Run
	out, err := method.Call(ctx, c.client, o)
	if errors.Is(err, peer.ErrUnreachable) {
		c.cutOff.Store(true)
		err = fmt.Errorf("its agent is cut off (%w): %w", tritonclient.ErrMayHaveRun, err)
	}
	return out, err
}

func (c *remoteConn) do(ctx context.Context, method peer.Method[order, peer.None], o order) error {
	_, err := call(ctx, c, method, o)
	return err
}

func (c *remoteConn) Address() fleet.Address {
	return fleet.Address{HTTP: c.address, GRPC: c.address, TLS: c.leader.Identity.Client(peer.Name(c.id, c.Run))}
}

func (c *remoteConn) Explicit() bool { return c.runInfo.Explicit }

func (c *remoteConn) Live(ctx context.Context) error { return c.do(ctx, liveCall, order{}) }

func (c *remoteConn) Wait(ctx context.Context) error { return c.do(ctx, waitCall, order{}) }

func (c *remoteConn) Index(ctx context.Context) ([]tritonclient.RepositoryModel, error) {
	return call(ctx, c, indexCall, order{Stated: !c.spec.OwnRepository})
}

func (c *remoteConn) ModelReady(ctx context.Context, model string) (bool, error) {
	return call(ctx, c, readyCall, order{Model: model})
}

func (c *remoteConn) Config(ctx context.Context, model string) (*tritonclient.ModelConfig, error) {
	return call(ctx, c, configCall, order{Model: model})
}

func (c *remoteConn) Load(ctx context.Context, model string, override fleet.Override) error {
	return c.do(ctx, loadCall, order{Model: model, Override: override})
}

func (c *remoteConn) Unload(ctx context.Context, model string) error {
	return c.do(ctx, unloadCall, order{Model: model})
}

// Close stops the server only if the leader has found it broken. One that is cut
// off, or whose leader is going, keeps its models for whoever comes next.
func (c *remoteConn) Close(time.Duration) {
	if c.term.Err() == nil && !c.cutOff.Load() {
		ctx, cancel := context.WithTimeout(c.term, stopTimeout)
		defer cancel()
		_ = c.do(ctx, stopCall, order{}) // the next Connect shows how it went
	}
}
