// Package connpool keeps the connections to one server between requests, for a protocol
// in which each has one request at a time. No goroutine reads an idle connection.
package connpool

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	dialTimeout = 5 * time.Second
	maxIdle     = 512
	sweepEvery  = time.Second

	// A connection that has rested longer than this is checked before it is used.
	// One that has not was alive a moment ago, and a check costs a system call.
	trustFor = 20 * time.Millisecond
)

// ErrNotSent is wrapped by the errors after which the server cannot have run the request.
var ErrNotSent = errors.New("request not sent")

// Server says where connections lead, and how long they are kept.
type Server struct {
	Addr    string      // a host and port, or a Unix socket
	TLS     *tls.Config // nil for plain text
	MaxRest time.Duration
}

// Client is a protocol's own state for a *Conn, which it embeds.
type Client interface {
	// Usable checks a connection that has been idle.
	Usable() bool
	Base() *Conn
}

// Pool is safe for concurrent use.
type Pool[C Client] struct {
	server   Server
	protocol string
	start    func(*Conn) (C, error)

	mu      sync.Mutex
	idle    []C // the most recently used last
	open    map[*Conn]struct{}
	sweeper *time.Timer // set while any connection may be idle
	closed  bool
}

// New returns a pool for a protocol, as TLS names it. start makes a new connection ready for its first request.
func New[C Client](server Server, protocol string, start func(*Conn) (C, error)) *Pool[C] {
	return &Pool[C]{server: server, protocol: protocol, start: start, open: map[*Conn]struct{}{}}
}

// Close closes every connection, those in use too, and refuses new requests.
func (p *Pool[C]) Close() {
	p.mu.Lock()
	open := p.open
	p.idle, p.open, p.closed = nil, nil, true
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	p.mu.Unlock()
	for c := range open {
		c.Abort()
	}
}

// Get returns a connection, which goes back to Put or Discard.
func (p *Pool[C]) Get(ctx context.Context) (C, error) {
	for {
		c, found, err := p.takeIdle()
		if err != nil {
			return c, err
		} else if !found {
			return p.Dial(ctx)
		}
		if rest := time.Since(c.Base().Answered); rest < trustFor || rest < p.server.MaxRest && c.Usable() {
			return c, nil
		}
		p.Discard(c)
	}
}

func (p *Pool[C]) takeIdle() (c C, found bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return c, false, net.ErrClosed
	}
	n := len(p.idle)
	if n > 0 {
		c = p.idle[n-1]
		p.idle = slices.Delete(p.idle, n-1, n)
	}
	return c, n > 0, nil
}

// Dial is Get for a connection that is new.
func (p *Pool[C]) Dial(ctx context.Context) (c C, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := dial(ctx, p.server, p.protocol)
	if err != nil {
		return c, err
	}
	inTime := context.AfterFunc(ctx, conn.Abort)
	if err = p.add(conn); err == nil {
		c, err = p.start(conn)
	}
	if !inTime() {
		err = ctx.Err()
	}
	if err != nil {
		p.remove(conn)
	}
	return c, err
}

func (p *Pool[C]) add(c *Conn) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return net.ErrClosed
	}
	p.open[c] = struct{}{}
	return nil
}

// Put keeps a connection for another request.
func (p *Pool[C]) Put(c C) {
	p.mu.Lock()
	keep := !p.closed && len(p.idle) < maxIdle
	if keep {
		p.idle = append(p.idle, c)
		p.sweepLater()
	}
	p.mu.Unlock()
	if !keep {
		p.Discard(c)
	}
}

// sweepLater is called with the mutex.
func (p *Pool[C]) sweepLater() {
	if p.sweeper == nil && len(p.idle) > 0 {
		p.sweeper = time.AfterFunc(sweepEvery, p.sweep)
	}
}

// sweep closes the connections that have rested too long.
func (p *Pool[C]) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(client C) bool {
		c := client.Base()
		if time.Since(c.Answered) < p.server.MaxRest {
			return false
		}
		c.Abort()
		delete(p.open, c)
		return true
	})
	p.sweeper = nil
	p.sweepLater()
}

// Discard closes a connection.
func (p *Pool[C]) Discard(c C) { p.remove(c.Base()) }

func (p *Pool[C]) remove(c *Conn) {
	c.Abort()
	p.mu.Lock()
	delete(p.open, c)
	p.mu.Unlock()
}
