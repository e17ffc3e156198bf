package node

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/agent"
	"github.com/berth-gateway/berth/internal/cluster"
	"github.com/berth-gateway/berth/internal/etcd"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/internal/store"
	"github.com/berth-gateway/berth/proxy"
	"github.com/berth-gateway/berth/scheduler"
)

// planner is a cluster.Leader, or with etcd a cluster.Gateway.
type planner interface {
	proxy.Scheduler
	Servers() []*route.Server
	Run(ctx context.Context, observer route.Observer) error
	Configure(models []config.Model)
}

// OpenState opens the store that a config names. The caller closes it.
func OpenState(ctx context.Context, cfg config.Config) (store.Whole, error) {
	if cfg.Clustered() {
		return etcd.Open(ctx, cfg.Etcd)
	}
	local, err := store.Open(cfg.State)
	whole, _ := local.(store.Whole)
	return whole, err
}

// hasServers reports whether the gateway starts Tritons, or attaches a fixed list of them.
func hasServers(cfg config.Config) bool {
	own := !cfg.Cluster.Dedicated && len(cfg.Repository) > 0 && (len(cfg.Cluster.DNS) == 0 || cfg.CPU != config.CPU{})
	return own || len(cfg.Servers) > 0
}

func logDir(cfg config.Config) string {
	if cfg.Clustered() {
		cfg.State = config.Default().State
	}
	return filepath.Join(cfg.State, "logs")
}

func (n *node) openScheduler(ctx context.Context, o scheduler.Options) (err error) {
	cfg := n.Config
	if n.etcd, _ = o.Store.(*etcd.Client); n.etcd == nil {
		identity, err := peer.NewIdentity([]byte(rand.Text()))
		if err == nil {
			n.scheduler, err = cluster.NewLeader(ctx, o, identity)
		}
		return err
	}

	options := cluster.Options{Scheduler: o, Etcd: n.etcd}
	if options.Listener, options.Address, err = n.listenForPeers(ctx, cfg.Cluster.Listen, cfg.Cluster.Advertise); err != nil {
		return err
	}
	if len(cfg.Servers) == 0 {
		// Whichever gateway leads, all must reach this host's Tritons. So an agent has them.
		options.Scheduler.Servers, options.Scheduler.Unusable = nil, nil
	}
	gateway, err := cluster.NewGateway(ctx, options)
	if n.scheduler = gateway; err != nil || len(cfg.Servers) > 0 {
		return err
	}
	if len(o.Servers) == 0 {
		n.Logger.Info("this gateway has no devices of its own; add hosts with `berth agent --join URL`")
		return nil
	}
	n.agent = &agent.Options{Name: n.agentName(), Servers: o.Servers, Join: gateway.Join, Logger: n.Logger}
	host, _, _ := net.SplitHostPort(options.Listener.Addr().String())
	public, _, _ := net.SplitHostPort(options.Address)
	n.agent.Listener, n.agent.Address, err = n.listenForPeers(ctx, net.JoinHostPort(host, "0"), public)
	return err
}

func (n *node) listenForPeers(ctx context.Context, address, advertise string) (net.Listener, string, error) {
	listener, public, err := peer.Listen(ctx, address, advertise, n.Config.Etcd.Endpoints[0])
	if err != nil {
		return nil, "", fmt.Errorf("cannot listen for other gateways: %w; name a free address of this host in cluster.listen", err)
	}
	n.closers = append(n.closers, listener.Close)
	return listener, public, nil
}

// agentName tells apart the gateways of one host by their ports.
func (n *node) agentName() string {
	_, port, _ := net.SplitHostPort(n.http.Addr().String())
	return HostName() + "-" + port
}

// HostName is an agent's name unless it is given one.
func HostName() string {
	name, err := os.Hostname()
	if err != nil || name == "" {
		return "host"
	}
	return strings.ToLower(name)
}

// serve runs the proxy, and the agent if there is one, which leaves once the proxy's last request is over.
func (n *node) serve(ctx context.Context) error {
	if n.agent == nil {
		return n.proxy.Serve(ctx, n.http, n.grpc)
	}
	group, ctx := errgroup.WithContext(ctx)
	staying, leave := context.WithCancel(context.WithoutCancel(ctx))
	defer leave()
	group.Go(func() error { return agent.Run(staying, *n.agent) })
	group.Go(func() error {
		defer leave()
		return n.proxy.Serve(ctx, n.http, n.grpc)
	})
	return group.Wait()
}
