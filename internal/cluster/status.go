package cluster

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/clock"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/internal/route"
)

// leaderless marks a status that comes from the copy.
const leaderless = "no gateway leads, so this is only what was last known"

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
				clock.Sleep(ctx, retryPause)
			}
			for _, e := range news.Events {
				if at = (mark{news.Term, e.ID}); !yield(e) {
					return
				}
			}
		}
	}
}
