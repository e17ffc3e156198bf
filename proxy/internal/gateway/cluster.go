package gateway

import (
	"context"
	"encoding/json"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
)

// roster is a Scheduler that agents can join.
type roster interface {
	Join(ctx context.Context, announcement json.RawMessage) (api.Welcome, error)
}

// mirror is a Scheduler whose Model calls another host. Warm gives the gist of a loaded model with no such call.
type mirror interface {
	Warm(name string) (api.Model, bool)
}

// Join passes an agent's announcement on.
func (g *Gateway) Join(ctx context.Context, announcement json.RawMessage) (api.Welcome, error) {
	r, ok := g.Scheduler.(roster)
	if !ok {
		return api.Welcome{}, refusal.New(refusal.Unsupported, "this gateway takes no agents")
	}
	if !json.Valid(announcement) {
		return api.Welcome{}, refusal.New(refusal.Invalid, "the announcement is not JSON; join with `berth agent`")
	}
	return r.Join(ctx, announcement)
}

// gist returns a model's state, revision and versions, at no cost if it is loaded.
func (g *Gateway) gist(name string) (api.Model, error) {
	if m, ok := g.Scheduler.(mirror); ok {
		if status, warm := m.Warm(name); warm {
			return status, nil
		}
	}
	return g.Scheduler.Model(name)
}
