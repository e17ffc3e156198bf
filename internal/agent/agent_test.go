package agent

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/tritonclient"
)

// fake is a server, and each of its runs.
type fake struct {
	fleet.Server
	fleet.Conn
	starts atomic.Int32
}

func (*fake) Spec() fleet.Spec                              { return fleet.Spec{Name: "gpu0"} }
func (f *fake) Connect(context.Context) (fleet.Conn, error) { f.starts.Add(1); return f, nil }
func (*fake) Explicit() bool                                { return true }
func (*fake) Unload(context.Context, string) error          { return nil }
func (*fake) Wait(ctx context.Context) error                { <-ctx.Done(); return ctx.Err() }
func (*fake) Close(time.Duration)                           {}

func (*fake) Load(context.Context, string, fleet.Override) error {
	return &tritonclient.Error{Message: "CUDA out of memory"}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAnAgentObeysTheLatestLeader(t *testing.T) {
	gateways, server := must(peer.NewIdentity([]byte("ours"))), new(fake)
	listener, heard, ended := must(net.Listen("tcp", "127.0.0.1:0")), make(chan Hello, 100), make(chan error)
	go func() {
		ended <- Run(t.Context(), Options{
			Name: "a", Servers: []fleet.Server{server}, Listener: listener, Address: listener.Addr().String(), Logger: zap.NewNop(),
			Join: func(_ context.Context, announcement json.RawMessage) (api.Welcome, error) {
				var hello Hello
				err := json.Unmarshal(announcement, &hello)
				heard <- hello
				return api.Welcome{Gateways: string(gateways.ID), Left: true}, err
			},
		})
	}()
	t.Cleanup(func() { must(0, <-ended) })
	hello := <-heard
	connect := func(ctx context.Context, identity *peer.Identity, term int64) (fleet.Conn, error) {
		return Leader{Identity: identity, Term: term}.Remote(hello)[0].Connect(ctx)
	}

	if _, err := connect(t.Context(), must(peer.NewIdentity([]byte("theirs"))), 9); !errors.Is(err, peer.ErrUnreachable) {
		t.Errorf("another cluster's gateway got %v", err)
	}
	old := must(connect(t.Context(), gateways, 1))
	if err := old.Load(t.Context(), "m", fleet.Override{}); !errors.Is(err, tritonclient.ErrOutOfMemory) {
		t.Errorf("Triton's error arrived as %v", err)
	}
	term, stepDown := context.WithCancel(t.Context())
	current := must(connect(term, gateways, 2))
	if err := old.Unload(t.Context(), "m"); err == nil || !strings.Contains(err.Error(), "no longer") {
		t.Errorf("a deposed leader's unload got %v", err)
	}
	old.Close(0)
	stepDown()
	current.Close(0)
	next := must(connect(t.Context(), gateways, 3))
	if n := server.starts.Load(); n != 1 {
		t.Errorf("changes of leader took %d starts", n)
	}
	next.Close(0)
	if must(connect(t.Context(), gateways, 3)); server.starts.Load() != 2 {
		t.Error("the leader could not restart the server")
	}
}
