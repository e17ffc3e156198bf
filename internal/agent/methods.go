package agent

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/tritonclient"
)

// order is the argument of every call to an agent.
type order struct {
	Term   int64
	Server string
	Run    string `json:",omitempty"`

	Model    string         `json:",omitempty"`
	Override fleet.Override `json:",omitzero"`
	Age      time.Duration  `json:",omitempty"` // the most that a reading may have; the hosts' clocks need not agree
	Stated   bool           `json:",omitempty"` // the index is to leave out models that were never loaded
}

type runInfo struct {
	Run      string
	Explicit bool
}

type reading struct {
	fleet.Reading
	Lead time.Duration // from the call's arrival to Taken; negative for an earlier reading
}

// The calls that stand for the methods of fleet.Server and fleet.Conn.
const (
	connectCall peer.Method[order, runInfo]                        = "connect"
	readCall    peer.Method[order, reading]                        = "read"
	waitCall    peer.Method[order, peer.None]                      = "wait"
	stopCall    peer.Method[order, peer.None]                      = "stop"
	liveCall    peer.Method[order, peer.None]                      = "live"
	loadCall    peer.Method[order, peer.None]                      = "load"
	unloadCall  peer.Method[order, peer.None]                      = "unload"
	indexCall   peer.Method[order, []tritonclient.RepositoryModel] = "index"
	readyCall   peer.Method[order, bool]                           = "ready"
	configCall  peer.Method[order, *tritonclient.ModelConfig]      = "config"
)

func (a *agent) methods() *http.ServeMux {
	mux := http.NewServeMux()
	handle(a, mux, connectCall, (*server).connect)
	handle(a, mux, readCall, (*server).read)
	handle(a, mux, indexCall, onRun(index))
	handle(a, mux, readyCall, onRun(func(ctx context.Context, r *run, o order) (bool, error) { return r.ModelReady(ctx, o.Model) }))
	handle(a, mux, configCall, onRun(func(ctx context.Context, r *run, o order) (*tritonclient.ModelConfig, error) {
		return r.Config(ctx, o.Model)
	}))
	for method, do := range map[peer.Method[order, peer.None]]func(context.Context, *run, order) error{
		waitCall:   func(ctx context.Context, r *run, _ order) error { return r.wait(ctx) },
		stopCall:   func(ctx context.Context, r *run, _ order) error { r.end(errStopped); return r.wait(ctx) },
		liveCall:   func(ctx context.Context, r *run, _ order) error { return r.Live(ctx) },
		loadCall:   func(ctx context.Context, r *run, o order) error { return r.Load(ctx, o.Model, o.Override) },
		unloadCall: func(ctx context.Context, r *run, o order) error { return r.Unload(ctx, o.Model) },
	} {
		handle(a, mux, method, onRun(func(ctx context.Context, r *run, o order) (peer.None, error) { return peer.None{}, do(ctx, r, o) }))
	}
	return mux
}

// onRun answers with the run that a call names, unless another has replaced it.
func onRun[Out any](answer func(context.Context, *run, order) (Out, error)) func(*server, context.Context, order) (Out, error) {
	return func(s *server, ctx context.Context, o order) (out Out, err error) {
		r := s.run.Load()
		if r == nil || r.id != o.Run {
			return out, errStopped
		}
		return answer(ctx, r, o)
	}
}

func index(ctx context.Context, r *run, o order) ([]tritonclient.RepositoryModel, error) {
	models, err := r.Index(ctx)
	return slices.DeleteFunc(models, func(m tritonclient.RepositoryModel) bool { return o.Stated && m.State == "" }), err
}

// handle answers a method for the server that the call names.
func handle[Out any](a *agent, mux *http.ServeMux, m peer.Method[order, Out], answer func(*server, context.Context, order) (Out, error)) {
	m.Handle(mux, func(ctx context.Context, o order) (out Out, err error) {
		if err := a.fence(o.Term); err != nil {
			return out, err
		}
		s := a.servers[o.Server]
		if s == nil {
			return out, fmt.Errorf("agent %s has no server %s", a.Name, o.Server)
		}
		return answer(s, ctx, o)
	})
}

// fence refuses a leader once a later one has called.
func (a *agent) fence(term int64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if term < a.term {
		return fmt.Errorf("agent %s obeys the leader of term %d, and no longer that of term %d", a.Name, a.term, term)
	}
	a.term = term
	return nil
}
