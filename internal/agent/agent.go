// Package agent lends a host's devices to a cluster.
//
// An agent announces itself to any gateway, again and again. The leader then controls
// its Tritons through Remote, and every gateway sends inference through its tunnel.
// The Tritons listen on loopback alone, and outlive leaders and the network's faults.
package agent

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/peer"
)

const (
	// Heartbeat is how often an agent announces itself.
	Heartbeat = time.Second
	// joinTimeout bounds one announcement, and how long one that is leaving goes on without an answer.
	joinTimeout = 5 * time.Second
	stopGrace   = 10 * time.Second
)

// ErrRefused marks an answer to Options.Join that trying again will not change.
var ErrRefused = errors.New("the gateway refuses this agent")

// Hello is how an agent announces itself.
type Hello struct {
	Name    string
	ID      peer.ID // new at each start
	Address string
	Servers []fleet.Spec
	Leaving bool `json:",omitempty"`
}

// Options is what an agent runs with.
type Options struct {
	Name     string
	Servers  []fleet.Server
	Listener net.Listener // Run closes it
	Address  string       // how gateways reach Listener
	Join     func(ctx context.Context, hello json.RawMessage) (api.Welcome, error)
	Logger   *zap.Logger
}

type agent struct {
	Options
	servers map[string]*server // by their name in the cluster

	welcomed chan struct{} // closed once gateways is first set

	mu       sync.Mutex
	gateways peer.ID
	term     int64 // the highest seen
}

// Run serves until ctx ends. Then it has the leader move its models away, and stops its Tritons.
func Run(ctx context.Context, o Options) error {
	defer o.Listener.Close()
	identity, err := peer.NewIdentity([]byte(rand.Text()))
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	a := &agent{Options: o, servers: map[string]*server{}, welcomed: make(chan struct{})}
	hello := Hello{Name: o.Name, ID: identity.ID, Address: o.Address}
	for _, source := range o.Servers {
		spec := qualify(source.Spec(), o.Name)
		hello.Servers = append(hello.Servers, spec)
		a.servers[spec.Name] = &server{source: source, life: serving, log: o.Logger.With(zap.String("server", spec.Name))}
	}

	var tasks sync.WaitGroup
	door := newDoor(o.Listener.Addr())
	calls := peer.NewServer(serving, a.methods())
	tasks.Go(func() { _ = calls.Serve(door) }) // it ends only when closed
	tasks.Go(func() { a.accept(serving, tls.NewListener(o.Listener, identity.Server(a.admitted)), door) })
	err = a.stay(ctx, hello)

	stop()
	_ = errors.Join(o.Listener.Close(), calls.Close()) // nothing is left to send
	tasks.Wait()
	for _, s := range a.servers {
		tasks.Go(s.close)
	}
	tasks.Wait()
	return err
}

// qualify makes a server's names unique in the cluster, as NVIDIA's UUIDs already are.
func qualify(spec fleet.Spec, host string) fleet.Spec {
	spec.Name, spec.Local = host+":"+spec.Name, false
	spec.Devices = append([]fleet.Device{}, spec.Devices...)
	for i, d := range spec.Devices {
		if !strings.HasPrefix(d.ID, "GPU-") && !strings.HasPrefix(d.ID, "MIG-") {
			spec.Devices[i].ID = host + ":" + d.ID
		}
	}
	return spec
}

// stay announces the agent until it has left. A refusal ends only one that has never joined, and so holds no model.
func (a *agent) stay(ctx context.Context, hello Hello) error {
	var answered time.Time
	var last string
	for stopping := ctx.Done(); ; {
		welcome, err := a.announce(context.WithoutCancel(ctx), hello)
		switch {
		case errors.Is(err, ErrRefused) && answered.IsZero():
			return err
		case err != nil && err.Error() != last:
			last = err.Error()
			a.Logger.Warn("no gateway takes this agent; what is loaded keeps serving, and it tries again", zap.Error(err))
		case err == nil && (last != "" || answered.IsZero()):
			last = ""
			a.Logger.Info("joined", zap.String("name", a.Name), zap.String("address", a.Address))
		}
		if err == nil {
			answered = time.Now()
		}
		if hello.Leaving && (welcome.Left || time.Since(answered) > joinTimeout) {
			return nil
		}
		select {
		case <-stopping:
			stopping, hello.Leaving = nil, true
			a.Logger.Info("leaving, once the models here have moved")
		case <-time.After(Heartbeat):
		}
	}
}

func (a *agent) announce(ctx context.Context, hello Hello) (api.Welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	announcement, _ := json.Marshal(hello) // plain data
	welcome, err := a.Join(ctx, announcement)
	a.mu.Lock()
	defer a.mu.Unlock()
	if id := peer.ID(welcome.Gateways); err == nil && id != "" && id != a.gateways {
		if a.gateways == "" {
			close(a.welcomed)
		}
		a.gateways, a.term = id, 0 // another cluster counts its terms afresh
	}
	return welcome, err
}

func (a *agent) admitted() peer.ID {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.gateways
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
