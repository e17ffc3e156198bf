package cluster

import (
	"context"
	"maps"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/internal/clock"
	"github.com/berth-gateway/berth/internal/peer"
)

// follow keeps the copy up to date. It tries each gateway in turn, so it finds a new leader even while cut off from etcd.
func (g *Gateway) follow(ctx context.Context) {
	for turn := 0; ctx.Err() == nil; turn++ {
		if members := *g.members.Load(); len(members) > 0 {
			g.followAt(ctx, addressOf(members[turn%len(members)]))
		}
		clock.Sleep(ctx, retryPause)
	}
}

// addressOf returns the address in a gateway's name.
func addressOf(gateway string) string {
	_, address, _ := strings.Cut(gateway, "@")
	return address
}

// followAt exchanges reports for updates for as long as the gateway at address leads.
func (g *Gateway) followAt(ctx context.Context, address string) {
	client := g.identity.Dial(address, g.identity.ID)
	defer client.Close()
	// The first report may be to a new leader, which takes its steps only once it has the routes. So the second repeats them.
	for round := 0; ; round++ {
		u, err := syncCall.Call(ctx, client, g.report(round < 2))
		if err != nil {
			if g.setLeader(nil) && ctx.Err() == nil {
				g.log.Warn("the leader is away; loaded models keep serving", zap.String("leader", address), zap.Error(err))
			}
			g.complain(address, err)
			return
		}
		g.apply(ctx, u)
		if g.setLeader(client) {
			g.log.Info("following the leader", zap.String("leader", address), zap.Int64("term", u.Mark.Term))
		}
	}
}

// complain says why a gateway that has never had a leader cannot reach the one that etcd names, which is mostly a wrong address.
func (g *Gateway) complain(address string, err error) {
	members := *g.members.Load()
	elected := len(members) > 0 && addressOf(members[0]) == address
	if elected && g.seen.Term == 0 && time.Since(g.began) > leaderPatience {
		g.complained.Do(func() {
			g.log.Error("the leader cannot be reached; open its port to this host, or set its cluster.listen and cluster.advertise", zap.Error(err))
		})
	}
}

func (g *Gateway) setLeader(client *peer.Client) (changed bool) {
	if g.leader.Swap(client) == client {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changed.flash()
	return true
}

// report says what this gateway has done. With all, it repeats the steps that it has reported before.
func (g *Gateway) report(all bool) report {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Since(g.began)
	r := report{
		Gateway: g.name, Clock: now, Seen: g.seen, Requests: map[string]uint64{}, Busy: map[string]map[string]int{},
		Steps: g.reportSteps(now, all), Tickets: maps.Clone(g.tickets), LastTicket: g.lastTicket,
	}
	for name, m := range g.loaded {
		if n := int64(m.routes.Requests() - m.accounted.Load()); n > 0 {
			r.Requests[name] = uint64(n)
			m.accounted.Add(uint64(n))
		}
		if len(m.copies) == 0 {
			delete(g.loaded, name)
		}
		for _, c := range m.copies {
			if !c.Idle() {
				if r.Busy[name] == nil {
					r.Busy[name] = map[string]int{}
				}
				r.Busy[name][c.Server().Name] = max(c.InFlight(), 1)
			}
		}
	}
	return r
}
