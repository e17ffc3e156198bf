package cluster

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/agent"
	"github.com/berth-gateway/berth/internal/fleet"
)

// finding is an address of a DNS name.
type finding struct {
	host    string
	added   bool
	leaving bool
	trouble string // why it is not added, as last logged
}

// resolve brings the servers in line with the DNS names. A name that cannot be looked up keeps those that it had.
func (l *Leader) resolve(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	for _, service := range l.services {
		hosts, err := l.hostsOf(ctx, service.Name)
		if err != nil {
			if ctx.Err() == nil {
				l.log.Warn("cannot look up the servers of a name", zap.Error(err))
			}
			continue
		}
		for _, host := range l.compare(service.Name, hosts) {
			tasks.Go(func() { l.attach(ctx, service, host) })
		}
	}
}

func (l *Leader) hostsOf(ctx context.Context, name string) (hosts []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, reviewEvery)
	defer cancel()
	addrs, err := l.lookUp(ctx, "ip", name)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return nil, nil // as for a service with no ready pod
	}
	// A host with both kinds of address must not count twice.
	is4 := func(a netip.Addr) bool { return a.Unmap().Is4() }
	only4 := slices.ContainsFunc(addrs, is4)
	for _, addr := range addrs {
		if is4(addr) || !only4 {
			hosts = append(hosts, addr.Unmap().String())
		}
	}
	return hosts, err
}

// compare drains and removes the servers that a name no longer has, and returns the hosts that are yet to be added.
func (l *Leader) compare(service string, hosts []string) (fresh []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, f := range l.found {
		if name != serverName(service, f.host) {
			continue
		}
		if !slices.Contains(hosts, f.host) {
			f.leaving = true // for good, since a drain has begun; if it comes back, it is added anew
		}
		if f.leaving && l.Vacate(name) {
			l.RemoveServer(name)
			delete(l.found, name)
		}
	}
	for _, host := range hosts {
		name := serverName(service, host)
		if l.found[name] == nil {
			l.found[name] = &finding{host: host}
		}
		if !l.found[name].added && !l.hasAgent(host) {
			fresh = append(fresh, host)
		}
	}
	return fresh
}

func (l *Leader) attach(ctx context.Context, service config.Service, host string) {
	at := func(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
	name := serverName(service.Name, host)
	server, err := fleet.Distant(ctx, config.Server{
		Name: name, HTTP: at(service.HTTPPort), GRPC: at(service.GRPCPort), Metrics: at(service.MetricsPort), Memory: service.Memory, TLS: service.TLS,
	})

	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.found[name]
	if f.added || l.hasAgent(host) {
		return
	}
	if err == nil {
		err = l.AddServer(fenced{server, l.check})
	}
	f.added = err == nil
	if err != nil && err.Error() != f.trouble && ctx.Err() == nil {
		f.trouble = err.Error()
		l.log.Warn("a server cannot be used yet", zap.String("server", name), zap.Error(err))
	}
}

// beside reports whether an agent stands for Tritons that someone else runs on a host.
func beside(h agent.Hello, host string) bool {
	own, _, _ := net.SplitHostPort(h.Address)
	return own == host && !h.Servers[0].Managed
}

func (l *Leader) hasAgent(host string) bool {
	for _, m := range l.agents {
		if beside(m.Hello, host) {
			return true
		}
	}
	return false
}

// yieldTo gives up the server that an agent stands for. The agent reads its memory better, and its models are adopted.
func (l *Leader) yieldTo(h agent.Hello) {
	for name, f := range l.found {
		if f.added && beside(h, f.host) {
			l.RemoveServer(name)
			f.added = false
		}
	}
}

// serverName names the server at one address of a DNS name.
func serverName(service, host string) string { return service + "@" + host }

// serviceOf returns the DNS name in a serverName.
func serviceOf(server string) string {
	service, _, _ := strings.Cut(server, "@")
	return service
}
