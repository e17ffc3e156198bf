package cluster

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"
	"slices"
	"strings"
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

// follow keeps the copy up to date. It tries each gateway in turn, so it finds a new leader even while cut off from etcd.
func (g *Gateway) follow(ctx context.Context) {
	for turn := 0; ctx.Err() == nil; turn++ {
		if members := *g.members.Load(); len(members) > 0 {
			_, address, _ := strings.Cut(members[turn%len(members)], "@")
			g.followAt(ctx, address)
		}
		sleep(ctx, retryPause)
	}
}

// followAt exchanges reports for updates for as long as the gateway at address leads.
func (g *Gateway) followAt(ctx context.Context, address string) {
	client := g.identity.Dial(address, g.identity.ID)
	defer client.Close()
	// The first report may be to a new leader, which takes its steps only once it has the routes. So the second repeats them.
	for round := 0; ; round++ {
		u, err := syncCall.Call(ctx, client, g.report(round < 2))
		if err != nil {
			if g.setLeader(nil) && ctx.Err() == nil {
				g.log.Warn("the leader is away; loaded models keep serving", zap.String("leader", address), zap.Error(err))
			}
			g.complain(address, err)
			return
		}
		g.apply(ctx, u)
		if g.setLeader(client) {
			g.log.Info("following the leader", zap.String("leader", address), zap.Int64("term", u.Mark.Term))
		}
	}
}

// complain says why a gateway that has never had a leader cannot reach the one that etcd names, which is mostly a wrong address.
func (g *Gateway) complain(address string, err error) {
	members := *g.members.Load()
	if g.seen.Term == 0 && time.Since(g.began) > leaderPatience && slices.IndexFunc(members, func(m string) bool { return strings.HasSuffix(m, "@"+address) }) == 0 {
		g.complained.Do(func() {
			g.log.Error("the leader cannot be reached; open its port to this host, or set its cluster.listen and cluster.advertise", zap.Error(err))
		})
	}
}

func (g *Gateway) setLeader(client *peer.Client) (changed bool) {
	if g.leader.Swap(client) == client {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changed.flash()
	return true
}
