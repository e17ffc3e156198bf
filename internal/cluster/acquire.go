package cluster

import (
	"context"
	"time"

	"github.com/berth-gateway/berth/internal/route"
)

// AcquireStep leases a replica. It calls the leader only for a model that is cold, or a sequence that may be away from its home.
func (g *Gateway) AcquireStep(ctx context.Context, name string, step route.Step) (*route.Lease, error) {
	if m := g.model(name); m != nil {
		var lease *route.Lease
		if m.inSequence(step) {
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
		if m := g.model(name); lease != nil && m.inSequence(step) {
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

func (m *mirrored) inSequence(step route.Step) bool {
	return step.Sequence != "" && m.view.Load().Stateful
}

// claim has the leader load a model. It returns no lease if the replica, or the leader, is lost before this gateway has the route.
func (g *Gateway) claim(ctx context.Context, name string) (*route.Lease, error) {
	c := claim{Gateway: g.name, Ticket: g.openTicket(), Model: name}
	defer g.closeTicket(c.Ticket) // only once this gateway has a lease of its own
	if deadline, ok := ctx.Deadline(); ok {
		c.Timeout = max(time.Until(deadline), 1)
	}
	granted, err := forward(ctx, g, acquireCall, c)
	if err != nil || !g.catchUp(ctx, granted.Mark) {
		return nil, err
	}
	lease, announced := g.leaseOn(name, granted.Server)
	if announced != nil {
		select {
		case <-announced:
		case <-ctx.Done():
		}
	}
	return lease, nil
}

func (g *Gateway) openTicket() uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastTicket++
	g.tickets[g.lastTicket] = true
	return g.lastTicket
}

func (g *Gateway) closeTicket(ticket uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.tickets, ticket)
}

// leaseOn leases a model's replica on one server, even if its route has closed since the grant.
func (g *Gateway) leaseOn(name, server string) (lease *route.Lease, announced <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if m := g.model(name); m != nil {
		if c := m.copies.on(server); c != nil {
			return c.Join(), c.announced
		}
	}
	return nil, nil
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
