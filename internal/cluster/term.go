package cluster

import (
	"context"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/internal/agent"
	"github.com/berth-gateway/berth/internal/clock"
	"github.com/berth-gateway/berth/internal/etcd"
)

// campaign keeps this gateway listed in etcd, and leads whenever it is elected.
func (g *Gateway) campaign(ctx context.Context) {
	for {
		err := g.options.Etcd.Campaign(ctx, g.name, g.lead)
		if ctx.Err() != nil {
			return
		}
		g.log.Warn("this gateway is out of the election, and enters it again", zap.Error(err))
		clock.Sleep(ctx, reportEvery)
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
