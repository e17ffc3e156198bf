package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/berth-gateway/berth/internal/agent"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/repository"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/internal/store"
)

// AgentsBucket holds each agent's Hello, so that a new leader knows the whole fleet before it plans.
const AgentsBucket = "agents"

const (
	// replaceAfter is the silence after which an agent's name is free for another.
	replaceAfter = 3 * agent.Heartbeat
	// forgetAfter is the silence after which its devices are no longer listed.
	forgetAfter = time.Minute
)

// member is an agent that has joined.
type member struct {
	agent.Hello
	heardAt time.Time
}

func parseHello(announcement []byte) (hello agent.Hello, ok bool) {
	err := json.Unmarshal(announcement, &hello)
	return hello, err == nil && repository.CheckName(hello.Name) == nil && hello.ID != "" && len(hello.Servers) > 0
}

// restore enrols the stored agents. One that is left out here is heard, and told why, at its next announcement.
func (l *Leader) restore(ctx context.Context) error {
	records, err := l.store.List(ctx, AgentsBucket)
	if err != nil {
		return fmt.Errorf("read the stored agents: %w", err)
	}
	for _, record := range records {
		if hello, ok := parseHello(record); ok && l.enrol(hello) == nil {
			l.agents[hello.Name].heardAt = time.Now().Add(-replaceAfter) // it may have restarted meanwhile
		}
	}
	return nil
}

// Join takes an agent's announcement, the JSON of an agent.Hello.
func (l *Leader) Join(ctx context.Context, announcement json.RawMessage) (api.Welcome, error) {
	welcome := api.Welcome{Gateways: string(l.self.Identity.ID)}
	hello, ok := parseHello(announcement)
	if !ok {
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
	// The write outlives the call, so an agent that times out among many that join at once is in by its next try.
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
				if i == 0 && j == 0 {
					first = status
				}
				return err
			})
		}
	}
	err := group.Wait()
	return first, err
}
