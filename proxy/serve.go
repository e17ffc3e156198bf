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
	"google.golang.org/grpc"

	"github.com/berth-gateway/berth/proxy/internal/grpcapi"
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
	web := map[*lean.Server]net.Listener{lean.New(httpapi.New(g, p.options.Version, scrape)): httpListener}
	if listen.Metrics != "" {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", listen.Metrics)
		if err != nil {
			return errors.Join(fmt.Errorf("%w; free the port, or set listen.metrics to another", err), httpListener.Close(), grpcListener.Close())
		}
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", scrape)
		web[lean.New(httpapi.NewPlain(g, mux))] = l
	}

	servers, ctx := errgroup.WithContext(ctx)
	for server, l := range web {
		l = stallListener{l, g.Limits.WriteTimeout}
		if listen.TLS != nil {
			l = tls.NewListener(l, listen.TLS)
		}
		servers.Go(func() error { return unless(server.Serve(l), http.ErrServerClosed) })
	}
	rpc := grpcapi.New(g, listen.TLS)
	servers.Go(func() error { return unless(rpc.Serve(grpcListener), grpc.ErrServerStopped) })

	<-ctx.Done()
	p.drain(web, rpc)
	return servers.Wait()
}

func (p *Proxy) drain(web map[*lean.Server]net.Listener, rpc *grpc.Server) {
	p.gateway.Stop()
	patience := p.options.Config.Timeouts.Drain
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		p.options.Logger.Warn("cutting off the requests that outlasted timeouts.drain", zap.Duration("drain", patience))
		rpc.Stop()
	})()

	var stopping sync.WaitGroup
	stopping.Go(rpc.GracefulStop)
	for server := range web {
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
