package node

import (
	"context"
	"reflect"
	"slices"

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

// fixed is the part of a config that only a start reads. It leaves out the TLS settings that were
// made from files: they follow those files by themselves, and hold functions, which never compare equal.
func fixed(c config.Config) config.Config {
	c.Models, c.Aliases, c.Auth = nil, nil, config.Auth{}
	c.Listen.TLS, c.Etcd.TLS = nil, nil
	c.Servers, c.Cluster.DNS = slices.Clone(c.Servers), slices.Clone(c.Cluster.DNS)
	for i := range c.Servers {
		c.Servers[i].TLS = nil
	}
	for i := range c.Cluster.DNS {
		c.Cluster.DNS[i].TLS = nil
	}
	return c
}
