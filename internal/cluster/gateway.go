package cluster

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/etcd"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/scheduler"
)

// Options is what a Gateway works with.
type Options struct {
	Scheduler scheduler.Options // for the terms in which it leads; it sets Store and Feed
	Etcd      *etcd.Client
	Listener  net.Listener // Run closes it
	Address   string       // how other gateways reach Listener
}

// Gateway is one of several that share an etcd. It is safe for concurrent use.
type Gateway struct {
	options  Options
	log      *zap.Logger
	identity *peer.Identity
	name     string // RUN@ADDRESS
	began    time.Time
	observer route.Observer
	tasks    sync.WaitGroup

	members atomic.Pointer[[]string]    // as etcd last listed them, the leader first
	leader  atomic.Pointer[peer.Client] // nil unless the last report was answered
	hub     atomic.Pointer[hub]         // nil unless this gateway leads
	live    atomic.Pointer[[]*route.Server]
	models  sync.Map                   // name to *mirrored, for the warm path
	servers map[string]*mirroredServer // only follow uses it

	complained  sync.Once
	configuring sync.Mutex
	configured  []config.Model

	mu         sync.Mutex
	changed    beacon // seen or leader
	seen       mark
	loaded     map[string]*mirrored // the models with something to report
	trails     map[sequenceKey]*trail
	tickets    map[uint64]bool
	lastTicket uint64
}

// NewGateway reads the gateways' secret from etcd, and starts nothing.
func NewGateway(ctx context.Context, o Options) (*Gateway, error) {
	secret, err := o.Etcd.Secret(ctx)
	if err != nil {
		return nil, err
	}
	identity, err := peer.NewIdentity(secret)
	if err != nil {
		return nil, err
	}
	g := &Gateway{
		options: o, log: o.Scheduler.Logger, identity: identity, name: rand.Text()[:8] + "@" + o.Address, began: time.Now(),
		configured: o.Scheduler.Config.Models,
		loaded:     map[string]*mirrored{}, trails: map[sequenceKey]*trail{}, tickets: map[uint64]bool{},
	}
	g.members.Store(new([]string))
	g.live.Store(new([]*route.Server))
	return g, nil
}

// Run follows the leader, and stands for election, until ctx ends. Call it once.
func (g *Gateway) Run(ctx context.Context, observer route.Observer) error {
	g.observer = observer
	server := peer.NewServer(ctx, g.methods())
	g.tasks.Go(func() {
		// It ends only when closed.
		_ = server.Serve(tls.NewListener(g.options.Listener, g.identity.Server(func() peer.ID { return g.identity.ID })))
	})
	g.tasks.Go(func() { g.options.Etcd.WatchGateways(ctx, func(names []string) { g.members.Store(&names) }) })
	g.tasks.Go(func() { g.follow(ctx) })
	g.campaign(ctx)
	_ = server.Close() // its calls have ended with ctx
	g.tasks.Wait()
	return nil
}

// Configure replaces the models' settings from the config file, which count while this gateway leads.
func (g *Gateway) Configure(models []config.Model) {
	g.configuring.Lock()
	defer g.configuring.Unlock()
	g.configured = models
	if h := g.hub.Load(); h != nil {
		h.leader.Configure(models)
	}
}
