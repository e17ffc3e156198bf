package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/adminclient"
	"github.com/berth-gateway/berth/internal/agent"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/internal/repository"
)

// AgentOptions is what an agent is run with.
type AgentOptions struct {
	Config   config.Config
	Name     string
	Gateways []adminclient.Gateway // any one of them will do
	Logger   *zap.Logger
}

// RunAgent lends this host's devices to a gateway until ctx ends. Then it waits for its models to move, and stops its Tritons.
func RunAgent(ctx context.Context, o AgentOptions) error {
	cfg := o.Config
	logs := logDir(cfg)
	cfg.Etcd = config.Etcd{} // a file that gateways read too may name it
	if len(cfg.Repository) == 0 && len(cfg.Servers) == 0 {
		return errors.New("an agent's Tritons need the model repository; name it with --models")
	}
	if _, err := repository.Open(cfg.Repository, cfg.Triton.ConfigName()); err != nil {
		return err
	}
	first := o.Gateways[0].URL
	listener, address, err := peer.Listen(ctx, cfg.Cluster.Listen, cfg.Cluster.Advertise, net.JoinHostPort(first.Hostname(), cmp.Or(first.Port(), "80")))
	if err != nil {
		return fmt.Errorf("cannot listen for gateways: %w; check --join, or name a free address of this host with --listen", err)
	}
	defer listener.Close()
	host, err := fleet.Open(ctx, cfg, logs, o.Logger)
	if err != nil {
		return err
	}
	defer host.Close()
	for _, d := range host.Unusable {
		o.Logger.Warn("a device is left out", zap.String("device", d.ID), zap.String("reason", d.Note))
	}
	return agent.Run(ctx, agent.Options{Name: o.Name, Servers: host.Servers, Listener: listener, Address: address, Join: joinAny(o.Gateways), Logger: o.Logger})
}

// joinAny announces to one gateway for as long as that works, and then to the next.
func joinAny(gateways []adminclient.Gateway) func(context.Context, json.RawMessage) (api.Welcome, error) {
	client, turn := adminclient.New(gateways[0]), 0
	return func(ctx context.Context, hello json.RawMessage) (api.Welcome, error) {
		welcome, err := client.Join(ctx, hello)
		if err == nil {
			return welcome, nil
		}
		// A new client looks the name up again, and so may find another gateway behind it.
		client.Close()
		turn++
		client = adminclient.New(gateways[turn%len(gateways)])
		if refusal, ok := errors.AsType[*adminclient.Refusal](err); ok && refusal.Status < http.StatusTooManyRequests {
			return welcome, fmt.Errorf("%w: %w", agent.ErrRefused, err)
		}
		return welcome, err
	}
}

// HostName is an agent's name unless it is given one.
func HostName() string {
	name, err := os.Hostname()
	if err != nil || name == "" {
		return "host"
	}
	return strings.ToLower(name)
}
