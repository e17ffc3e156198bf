package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/berth-gateway/berth/proxy/internal/auth"
	"github.com/berth-gateway/berth/proxy/internal/grpcapi"
	"github.com/berth-gateway/berth/proxy/internal/h2"
	"github.com/berth-gateway/berth/proxy/internal/httpapi"
	"github.com/berth-gateway/berth/proxy/internal/lean"
)

// Serve answers on two plain TCP listeners, to which it adds TLS if that is
// configured, and on listen.metrics. It may be called once, and closes the listeners.
//
// When ctx ends it admits no more, and gives the requests in progress until
// timeouts.drain. It then closes its connections to the servers, and returns.
func (p *Proxy) Serve(ctx context.Context, httpListener, grpcListener net.Listener) error {
	defer p.gateway.Close()
	g, listen := p.gateway, p.options.Config.Listen
	scrape, stopMonitor := p.monitor(ctx)
	defer stopMonitor()
	sites := auth.NewSites(listen, httpListener.Addr())
	web := map[*lean.Server]net.Listener{lean.New(httpapi.New(g, sites, p.options.Version, scrape)): httpListener}
	if listen.Metrics != "" {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", listen.Metrics)
		if err != nil {
			return errors.Join(fmt.Errorf("%w; free the port, or set listen.metrics to another", err),
				httpListener.Close(), grpcListener.Close())
		}
		web[lean.New(httpapi.NewMetrics(g, auth.NewSites(listen, l.Addr()), scrape))] = l
	}

	return p.serve(ctx, front{web, grpcapi.New(g, sites, listen.TLS), grpcListener}, p.drain)
}

// front is the servers that clients reach, with their listeners.
type front struct {
	web         map[*lean.Server]net.Listener
	rpc         *h2.Server
	rpcListener net.Listener
}

// serve runs the servers until ctx ends or one fails, and then has stop end them.
func (p *Proxy) serve(ctx context.Context, f front, stop func(front)) error {
	servers, ctx := errgroup.WithContext(ctx)
	for server, l := range f.web {
		l = stallListener{p.limit(l, refuseHTTP), p.gateway.Limits.WriteTimeout}
		if config := p.options.Config.Listen.TLS; config != nil {
			l = tls.NewListener(l, config)
		}
		servers.Go(func() error { return unless(server.Serve(l), http.ErrServerClosed) })
	}
	servers.Go(func() error { return unless(f.rpc.Serve(p.limit(f.rpcListener, refuseGRPC)), h2.ErrServerClosed) })

	<-ctx.Done()
	stop(f)
	return servers.Wait()
}

func (p *Proxy) drain(f front) {
	p.gateway.Stop()
	patience := p.options.Config.Timeouts.Drain
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		p.options.Logger.Warn("cutting off the requests that outlasted timeouts.drain", zap.Duration("drain", patience))
	})()
	f.shutDown(ctx)
}

// shutDown closes the listeners, and gives the requests in progress until ctx ends.
func (f front) shutDown(ctx context.Context) {
	var stopping sync.WaitGroup
	stopping.Go(func() { f.rpc.Shutdown(ctx) })
	for server := range f.web {
		stopping.Go(func() {
			if server.Shutdown(ctx) != nil {
				server.Close()
			}
		})
	}
	stopping.Wait()
}

func unless(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
