package cluster

import (
	"context"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/berth-gateway/berth/internal/route"
)

// stepPatience outlasts the lease of a dead gateway, for whose report the leader may be waiting.
const stepPatience = 6 * time.Second

// home is the open route that scores highest for a sequence, or "". A route that comes or goes moves no other's sequences.
func (v *modelView) home(sequence string) (server string) {
	var best uint64
	for _, r := range v.Routes {
		if score := xxhash.Sum64String(r.Server + "\x00" + sequence); r.Open && score >= best {
			server, best = r.Server, score
		}
	}
	return server
}

// pin is where the leader knows a sequence to be.
type pin struct {
	server string
	ended  bool
	at     time.Time
}

// note records a step, unless a later one has come first by way of another gateway.
func (h *hub) note(e *entry, step sequenceStep, at time.Time) {
	if p := e.sequences[step.Sequence]; p != nil && p.at.After(at) || e.route(step.Server) == nil {
		return
	}
	if e.sequences == nil {
		e.sequences = map[string]*pin{}
	}
	e.sequences[step.Sequence], h.active[e] = &pin{step.Server, step.End, at}, true
}

// reviewSequences counts the open sequences by server, and lets the gateways stop asking once all are at home.
func (h *hub) reviewSequences(e *entry, seen uint64) map[string]int {
	if e.view == nil {
		return nil
	}
	open, settles := map[string]int{}, e.view.Unsettled && seen >= e.routesAt
	for id, p := range e.sequences {
		switch {
		case time.Since(p.at) > e.view.SequenceIdle || e.route(p.server) == nil:
			delete(e.sequences, id)
		case !p.ended:
			open[p.server]++
			settles = settles && p.server == e.view.home(id)
		}
	}
	if settles {
		view := *e.view
		view.Unsettled = false
		e.view, e.viewAt = &view, h.advance()
	}
	return open
}

// step says where a step is to go. A gateway that has seen the model unsettled has reported every step that it placed before.
func (h *hub) step(ctx context.Context, step sequenceStep) (grant, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := h.models[step.Model]
	if e == nil || e.view == nil {
		return grant{Mark: h.mark}, nil
	}
	if !h.reported.await(ctx, &h.mu, func() bool { return h.seenByAll() >= e.routesAt }) {
		return grant{}, ctx.Err()
	}
	step.Server = e.view.home(step.Sequence)
	if p := e.sequences[step.Sequence]; p != nil && !p.ended && !step.Start {
		step.Server = p.server
	}
	step.End = false // the sequence holds the replica until a report shows the step's own lease
	h.note(e, step, time.Now())
	if r := e.route(step.Server); r != nil && r.sequences == 0 {
		h.review(e, h.seenByAll())
	}
	return grant{h.mark, step.Server}, nil
}

type sequenceKey struct{ model, id string }

// trail is the latest step of a sequence that passed through this gateway.
type trail struct {
	sequenceStep
	lease    *route.Lease
	reported bool
}

// leaseStep leases the replica of a sequence. It returns nil if there is none.
func (g *Gateway) leaseStep(ctx context.Context, m *mirrored, step route.Step) *route.Lease {
	g.mu.Lock()
	defer g.mu.Unlock()
	key, view := sequenceKey{m.name, step.Sequence}, m.view.Load()
	s := sequenceStep{Step: step, Model: m.name, Server: view.home(step.Sequence)}
	if view.Unsettled {
		if t := g.trails[key]; t != nil && !t.End && !step.Start && m.copies.on(t.Server) != nil {
			s.Server = t.Server // the best guess without a leader
		}
		unlocked(&g.mu, func() {
			ctx, cancel := context.WithTimeout(ctx, stepPatience)
			defer cancel()
			if told, err := ask(ctx, g, stepCall, s); err == nil && g.catchUp(ctx, told.Mark) {
				s.Server = told.Server
			}
		})
	}
	c := m.copies.on(s.Server)
	if c == nil {
		return nil
	}
	s.Clock = time.Since(g.began)
	g.trails[key] = &trail{sequenceStep: s, lease: c.Join()}
	return g.trails[key].lease
}

// reportSteps returns the steps that the leader has not been told of. Reported ones are kept for the next leader.
func (g *Gateway) reportSteps(now time.Duration, all bool) (steps []sequenceStep) {
	for key, t := range g.trails {
		if !t.End && !t.lease.Released() {
			t.Clock, t.reported = now, false // a sequence does not idle while its step runs
		}
		if now-t.Clock > g.model(key.model).view.Load().SequenceIdle {
			delete(g.trails, key)
		} else if all || !t.reported {
			steps, t.reported = append(steps, t.sequenceStep), true
		}
	}
	return steps
}
