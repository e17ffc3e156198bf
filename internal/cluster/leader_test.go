package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/discover"
	"github.com/berth-gateway/berth/internal/agent"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/internal/repository"
	"github.com/berth-gateway/berth/internal/store"
	"github.com/berth-gateway/berth/scheduler"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// idleLeader never runs, and so calls no server.
func idleLeader(t *testing.T, state store.Store) *Leader {
	o := scheduler.Options{Config: config.Default(), Repository: must(repository.Open(nil, "")), Store: state, Logger: zap.NewNop()}
	return must(NewLeader(t.Context(), o, must(peer.NewIdentity(nil))))
}

func wantServers(t *testing.T, l *Leader, want string) {
	t.Helper()
	var names []string
	for _, d := range l.Devices() {
		names = append(names, d.Server)
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the servers are %q, want %q", got, want)
	}
}

func TestServersFollowTheirName(t *testing.T) {
	state := must(store.Open(t.TempDir()))
	defer state.Close()
	l := idleLeader(t, state)
	l.services = []config.Service{{Name: "pods", Memory: 1 << 30}}
	for _, step := range []struct {
		addresses string
		err       error
		want      string
	}{
		{"127.0.0.1 ::1", nil, "pods@127.0.0.1"},
		{"127.0.0.2 127.0.0.1", nil, "pods@127.0.0.1 pods@127.0.0.2"},
		{"", &net.DNSError{IsTimeout: true}, "pods@127.0.0.1 pods@127.0.0.2"},
		{"127.0.0.2", nil, "pods@127.0.0.2"},
		{"", &net.DNSError{IsNotFound: true}, ""},
	} {
		l.lookUp = func(context.Context, string, string) (addrs []netip.Addr, err error) {
			for address := range strings.FieldsSeq(step.addresses) {
				addrs = append(addrs, netip.MustParseAddr(address))
			}
			return addrs, step.err
		}
		l.resolve(t.Context())
		wantServers(t, l, step.want)
	}
}

func TestTheRoster(t *testing.T) {
	state := must(store.Open(t.TempDir()))
	defer state.Close()
	synctest.Test(t, func(t *testing.T) {
		l := idleLeader(t, state)
		join := func(name string, id peer.ID, device, complaint string) {
			t.Helper()
			spec := fleet.Spec{Name: name + ":" + device, Devices: []fleet.Device{{GpuInfo: discover.GpuInfo{ID: device}}}}
			_, err := l.Join(t.Context(), must(json.Marshal(agent.Hello{Name: name, ID: id, Servers: []fleet.Spec{spec}})))
			if (err == nil) != (complaint == "") || err != nil && !strings.Contains(err.Error(), complaint) {
				t.Errorf("%s got %v, want %q", name, err, complaint)
			}
		}
		join("", "1", "x", "plain name")
		join("a", "1", "x", "")
		join("a", "2", "y", "--name")
		join("b", "3", "x", "belongs to server a:x")
		time.Sleep(replaceAfter)
		join("a", "2", "y", "")
		join("b", "3", "x", "")

		l = idleLeader(t, state)
		wantRestored := len(l.Devices()) == 2
		time.Sleep(forgetAfter)
		join("b", "3", "x", "")
		l.forgetSilent(t.Context())
		if wantServers(t, idleLeader(t, state), "b:x"); !wantRestored {
			t.Error("a new leader did not know both agents")
		}
	})
}

func TestADeposedLeaderLeavesABareTritonAlone(t *testing.T) {
	deposed := errors.New("deposed")
	conn := fencedConn{check: func() error { return deposed }} // a call that got through would panic
	if !errors.Is(conn.Load(t.Context(), "m", fleet.Override{}), deposed) || !errors.Is(conn.Unload(t.Context(), "m"), deposed) {
		t.Error("it was not refused")
	}
}

func TestAStoredAgentWithoutServersIsLeftOut(t *testing.T) {
	state := must(store.Open(t.TempDir()))
	defer state.Close()
	record := must(json.Marshal(agent.Hello{Name: "a", ID: "1", Address: "127.0.0.1:1"}))
	if err := state.Apply(t.Context(), store.Change{Bucket: AgentsBucket, Key: "a", Value: record}); err != nil {
		t.Fatal(err)
	}
	if idleLeader(t, state).hasAgent("127.0.0.1") {
		t.Error("it stands for its host")
	}
}
