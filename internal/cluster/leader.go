package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/agent"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/internal/repository"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/internal/store"
	"github.com/berth-gateway/berth/scheduler"
)

// AgentsBucket holds each agent's Hello, so that a new leader knows the whole fleet before it plans.
const AgentsBucket = "agents"

const (
	// An agent's name is free for another after this much silence, and its devices are forgotten after that much.
	replaceAfter = 3 * agent.Heartbeat
	forgetAfter  = time.Minute
	reviewEvery  = 2 * time.Second
)

// Leader is a scheduler whose servers come and go. It is safe for concurrent use.
type Leader struct {
	*scheduler.Scheduler
	self     agent.Leader
	check    func() error // fails once the term is over
	store    store.Store
	log      *zap.Logger
	services []config.Service
	lookUp   func(ctx context.Context, network, host string) ([]netip.Addr, error)

	mu     sync.Mutex
	agents map[string]*member
	found  map[string]*finding // by server name
}

type member struct {
	agent.Hello
	heardAt time.Time
}

// NewLeader returns the leader of a gateway that is alone. It starts nothing.
func NewLeader(ctx context.Context, o scheduler.Options, identity *peer.Identity) (*Leader, error) {
	return newLeader(ctx, o, agent.Leader{Identity: identity}, func() error { return nil })
}

func newLeader(ctx context.Context, o scheduler.Options, self agent.Leader, check func() error) (*Leader, error) {
	s, err := scheduler.New(ctx, o)
	if err != nil {
		return nil, err
	}
	self.HasFiles = len(o.Config.Repository) > 0 && !strings.Contains(strings.Join(o.Config.Repository, " "), "://")
	l := &Leader{
		Scheduler: s, self: self, check: check, store: o.Store, log: o.Logger, services: o.Config.Cluster.DNS,
		lookUp: net.DefaultResolver.LookupNetIP, agents: map[string]*member{}, found: map[string]*finding{},
	}
	records, err := o.Store.List(ctx, AgentsBucket)
	if err != nil {
		return nil, fmt.Errorf("read the stored agents: %w", err)
	}
	for _, record := range records {
		var hello agent.Hello
		// An agent that is left out here is heard, and told why, at its next announcement.
		if json.Unmarshal(record, &hello) == nil && l.enrol(hello) == nil {
			l.agents[hello.Name].heardAt = time.Now().Add(-replaceAfter)
		}
	}
	l.resolve(ctx)
	return l, nil
}

// Run schedules until ctx ends. Call it once.
func (l *Leader) Run(ctx context.Context, observer route.Observer) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.Scheduler.Run(ctx, observer) })
	group.Go(func() error {
		for sleep(ctx, reviewEvery) {
			l.forgetSilent(ctx)
			l.resolve(ctx)
		}
		return nil
	})
	return group.Wait()
}

// Join takes an agent's announcement, the JSON of an agent.Hello.
func (l *Leader) Join(ctx context.Context, announcement json.RawMessage) (api.Welcome, error) {
	welcome := api.Welcome{Gateways: string(l.self.Identity.ID)}
	var hello agent.Hello
	if json.Unmarshal(announcement, &hello) != nil || repository.CheckName(hello.Name) != nil || hello.ID == "" || len(hello.Servers) == 0 {
		return welcome, &api.Error{Code: api.CodeInvalid, Message: "that is not an agent's announcement, with a plain name and a server; join with `berth agent`"}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.agents[hello.Name]
	switch known := m != nil && m.ID == hello.ID; {
	case hello.Leaving && !known:
		welcome.Left = true
	case hello.Leaving:
		m.heardAt, welcome.Left = time.Now(), true
		for _, spec := range m.Servers {
			welcome.Left = l.Vacate(spec.Name) && welcome.Left
		}
		if welcome.Left {
			l.dismiss(ctx, m)
		}
	case known:
		m.heardAt = time.Now()
	case m != nil && time.Since(m.heardAt) < replaceAfter:
		return welcome, &api.Error{Code: api.CodeBusy, RetryAfter: replaceAfter, Message: fmt.Sprintf(
			"the agent at %s is named %s too; unless that is this one's last run, give each its own --name", m.Address, m.Name)}
	default:
		return welcome, l.admit(ctx, hello, announcement)
	}
	return welcome, nil
}

func (l *Leader) admit(ctx context.Context, hello agent.Hello, record []byte) error {
	if old := l.agents[hello.Name]; old != nil {
		l.remove(old)
	}
	l.yieldTo(hello)
	if err := l.enrol(hello); err != nil {
		return err
	}
	// An agent that has tired of waiting, among many that join at once, is in by its next try.
	if err := l.store.Apply(context.WithoutCancel(ctx), store.Change{Bucket: AgentsBucket, Key: hello.Name, Value: record}); err != nil {
		l.remove(l.agents[hello.Name])
		return &api.Error{Code: api.CodeUnavailable, Message: fmt.Sprintf("the agent cannot be stored: %v", err)}
	}
	l.log.Info("an agent has joined", zap.String("agent", hello.Name), zap.String("address", hello.Address))
	return nil
}

// enrol adds all of an agent's servers, or none.
func (l *Leader) enrol(hello agent.Hello) error {
	for i, server := range l.self.Remote(hello) {
		if err := l.AddServer(fenced{server, l.check}); err != nil {
			hello.Servers = hello.Servers[:i]
			l.remove(&member{Hello: hello})
			return err
		}
	}
	l.agents[hello.Name] = &member{hello, time.Now()}
	return nil
}

func (l *Leader) remove(m *member) {
	for _, spec := range m.Servers {
		l.RemoveServer(spec.Name)
	}
	delete(l.agents, m.Name)
}

func (l *Leader) dismiss(ctx context.Context, m *member) {
	l.remove(m)
	err := l.store.Apply(ctx, store.Change{Bucket: AgentsBucket, Key: m.Name}) // if it fails, the next leader forgets it in turn
	l.log.Info("an agent has gone", zap.String("agent", m.Name), zap.Error(err))
}

// forgetSilent spares an agent that cannot reach its gateway while the leader can reach it.
func (l *Leader) forgetSilent(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range l.agents {
		if time.Since(m.heardAt) > forgetAfter && !slices.ContainsFunc(l.Servers(), m.runs) {
			l.dismiss(ctx, m)
		}
	}
}

func (m *member) runs(server *route.Server) bool {
	return slices.ContainsFunc(m.Servers, func(spec fleet.Spec) bool { return spec.Name == server.Name })
}

// Drain is the scheduler's, but also takes an agent's name for all its devices. It then returns the first.
func (l *Leader) Drain(ctx context.Context, name string, undo bool) (api.Device, error) {
	l.mu.Lock()
	m := l.agents[name]
	l.mu.Unlock()
	if m == nil {
		return l.Scheduler.Drain(ctx, name, undo)
	}
	var group errgroup.Group
	var first api.Device
	for i, spec := range m.Servers {
		for j, d := range spec.Devices {
			group.Go(func() error {
				status, err := l.Scheduler.Drain(ctx, d.ID, undo)
				if i+j == 0 {
					first = status
				}
				return err
			})
		}
	}
	err := group.Wait()
	return first, err
}

// sleep reports whether ctx outlived the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
