package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/route"
)

// shunTime is how long a gateway without a leader avoids a replica that has failed a request.
const shunTime = 5 * time.Second

// routeCopy is a copy of one route, and its owner.
type routeCopy struct {
	*route.Route
	gateway   *Gateway
	model     *mirrored
	host      *mirroredServer
	view      routeView
	announced chan struct{} // closed once the proxy has been told of the model's latest load
}

// routeCopies are one model's. Most have one, so a map would be mostly empty slots.
type routeCopies []*routeCopy

func (copies routeCopies) on(server string) *routeCopy {
	for _, c := range copies {
		if c.Server().Name == server {
			return c
		}
	}
	return nil
}

// Drained does nothing, since the next report shows it.
func (c *routeCopy) Drained() {}

// Report has the leader check the replica. Without a leader, the model's other replicas take its requests for a while.
func (c *routeCopy) Report(ctx context.Context, f route.Fault) {
	g, m := c.gateway, c.model
	checked, err := ask(ctx, g, faultCall, fault{m.name, c.Server().Name, f})
	if err == nil && g.catchUp(ctx, checked.Mark) || ctx.Err() != nil || f == route.OutOfMemory {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.ContainsFunc(m.copies, func(other *routeCopy) bool { return other != c && other.IsOpen() }) {
		return
	}
	c.Close()
	time.AfterFunc(shunTime, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if slices.Contains(m.copies, c) && c.view.Open {
			c.Open()
		}
	})
}
