package gateway

import (
	"sync/atomic"

	"github.com/berth-gateway/berth/internal/units"
	"github.com/berth-gateway/berth/proxy/internal/metrics"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
)

// queue counts the requests that run on one model or wait for it.
type queue struct {
	*metrics.Model
	length atomic.Int64
}

// enqueue leaves a model that does not exist for the scheduler to refuse, so that
// clients cannot make up queues and label values.
func (c *Call) enqueue(bound int64) error {
	if c.queue = c.gateway.queueOf(c.Model); c.queue != nil && c.queue.length.Add(1) > bound {
		return refusal.New(refusal.TooMany, "Exceeds maximum queue size: model '%s' already has %d requests running or waiting; "+
			"slow down, or raise limits.queue", c.Model, bound)
	}
	return nil
}

func (g *Gateway) queueOf(model string) *queue {
	if q, ok := g.queues.Load(model); ok {
		return q.(*queue)
	}
	if _, err := g.gist(model); err != nil {
		return nil
	}
	fresh := &queue{Model: g.requests.Model(model)}
	q, known := g.queues.LoadOrStore(model, fresh)
	if !known {
		g.requests.WatchQueue(model, fresh.length.Load)
	}
	return q.(*queue)
}

// BuffersFull returns the refusal of a request that the spool has no budget for.
func (g *Gateway) BuffersFull() error {
	return refusal.New(refusal.Unavailable, "Berth already holds as many requests as fit in %s; try again, or raise limits.buffered", units.Bytes(g.Limits.Buffered))
}
