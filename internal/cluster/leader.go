package cluster

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/agent"
	"github.com/berth-gateway/berth/internal/clock"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/internal/repository"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/internal/store"
	"github.com/berth-gateway/berth/scheduler"
)

// reviewEvery is how often silent agents are looked for, and DNS names looked up.
const reviewEvery = 2 * time.Second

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

// NewLeader returns the leader of a gateway that is alone. It starts nothing.
func NewLeader(ctx context.Context, o scheduler.Options, identity *peer.Identity) (*Leader, error) {
	return newLeader(ctx, o, agent.Leader{Identity: identity}, func() error { return nil })
}

func newLeader(ctx context.Context, o scheduler.Options, self agent.Leader, check func() error) (*Leader, error) {
	s, err := scheduler.New(ctx, o)
	if err != nil {
		return nil, err
	}
	self.HasFiles = len(o.Config.Repository) > 0 && !slices.ContainsFunc(o.Config.Repository, repository.IsURL)
	l := &Leader{
		Scheduler: s, self: self, check: check, store: o.Store, log: o.Logger, services: o.Config.Cluster.DNS,
		lookUp: net.DefaultResolver.LookupNetIP, agents: map[string]*member{}, found: map[string]*finding{},
	}
	if err := l.restore(ctx); err != nil {
		return nil, err
	}
	l.resolve(ctx)
	return l, nil
}

// Run schedules until ctx ends. Call it once.
func (l *Leader) Run(ctx context.Context, observer route.Observer) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.Scheduler.Run(ctx, observer) })
	group.Go(func() error {
		for clock.Sleep(ctx, reviewEvery) {
			l.forgetSilent(ctx)
			l.resolve(ctx)
		}
		return nil
	})
	return group.Wait()
}
