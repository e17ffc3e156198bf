package node

import (
	"context"
	"reflect"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/config"
)

func (n *node) reloadOnSignal(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.Reload:
			if err := n.reload(ctx); err != nil {
				n.Logger.Error("the config was not reloaded, and the old settings stay in force", zap.Error(err))
			}
		}
	}
}

func (n *node) reload(ctx context.Context) error {
	cfg, err := n.Load()
	if err != nil {
		return err
	}
	n.scheduler.Configure(cfg.Models) // first, since switching an alias loads its target
	if err := n.proxy.Configure(ctx, cfg); err != nil {
		n.Logger.Error("reloaded the models' settings and the keys, but an alias keeps its old target", zap.Error(err))
	} else {
		n.Logger.Info("reloaded the models' settings, the aliases and the keys")
	}
	if !reflect.DeepEqual(fixed(cfg), fixed(n.Config)) {
		n.Logger.Warn("other settings have changed too, and take effect at the next start")
	}
	return nil
}

// fixed is the part of a config that only a start reads.
func fixed(c config.Config) config.Config {
	c.Models, c.Aliases, c.Auth, c.Listen.TLS = nil, nil, config.Auth{}, nil
	servers := c.Servers
	c.Servers = nil
	for _, server := range servers {
		server.TLS = nil
		c.Servers = append(c.Servers, server)
	}
	return c
}
