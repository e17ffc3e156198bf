// Package h1 is the HTTP/1.1 client that the proxy forwards with.
//
// It exists for speed. http.Transport hands each request to two more goroutines
// and builds a header map for each reply, which doubles the proxy's CPU time.
// Here the caller's goroutine writes the request and reads the reply. It also
// tells a request that was never sent from one that may have run.
package h1

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-gateway/berth/internal/address"
	"github.com/berth-gateway/berth/proxy/internal/rawsock"
)

const (
	dialTimeout = 5 * time.Second
	maxIdle     = 512
	readBuffer  = 16 << 10
	smallBody   = 16 << 10  // up to this, copying a body behind its head is cheaper than a second write
	largeBody   = 128 << 10 // from this on, lending its pages is cheaper than copying them

	// SafeRest is how long an unused connection to any server can be kept. Many close theirs after 5 s,
	// and a request that crosses such a close cannot be told from one that ran.
	SafeRest   = 3 * time.Second
	sweepEvery = time.Second

	// A connection that has rested longer than this is checked before it is used.
	// One that has not was alive a moment ago, and a check costs a system call.
	trustFor = 20 * time.Millisecond
)

// ErrNotSent is wrapped by the errors after which the server cannot have run the request.
var ErrNotSent = errors.New("request not sent")

// Pool holds the connections to one server. It is safe for concurrent use.
type Pool struct {
	addr    string
	tls     *tls.Config
	maxRest time.Duration

	mu      sync.Mutex
	idle    []*conn // the most recently used last
	open    map[*conn]struct{}
	sweeper *time.Timer // set while any connection may be idle
	closed  bool
}

// NewPool returns a pool for addr, a host and port or a Unix socket. A nil config means plain text.
// A connection is closed once it has been unused for maxRest.
func NewPool(addr string, config *tls.Config, maxRest time.Duration) *Pool {
	return &Pool{addr: addr, tls: config, maxRest: maxRest, open: map[*conn]struct{}{}}
}

// Close closes every connection, those in use too, and refuses new requests.
func (p *Pool) Close() {
	p.mu.Lock()
	open := p.open
	p.idle, p.open, p.closed = nil, nil, true
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	p.mu.Unlock()
	for c := range open {
		c.socket.Close()
	}
}

// conn is one connection, with the scratch space that its exchanges reuse.
type conn struct {
	net.Conn
	socket   net.Conn // beneath any TLS
	pool     *Pool
	reader   *bufio.Reader
	abort    func()       // giveUp, kept so that a request allocates no closure
	linger   atomic.Int64 // a request's Linger, while its reply is awaited
	answered time.Time    // when the last reply began, which is the earliest that the server can have found it idle
	head     []byte
	response Response
}

func (p *Pool) get(ctx context.Context) (*conn, error) {
	for {
		c, err := p.takeIdle()
		switch {
		case err != nil:
			return nil, err
		case c == nil:
			return p.dial(ctx)
		case c.usable():
			return c, nil
		}
		p.discard(c)
	}
}

func (c *conn) giveUp() {
	linger := time.Duration(c.linger.Load())
	if linger == 0 || c.socket.SetReadDeadline(time.Now().Add(linger)) != nil {
		c.socket.Close()
	}
}

func (c *conn) usable() bool {
	rest := time.Since(c.answered)
	return rest < trustFor || rest < c.pool.maxRest && quiet(c.socket)
}

func (p *Pool) takeIdle() (*conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, net.ErrClosed
	}
	last := len(p.idle) - 1
	if last < 0 {
		return nil, nil
	}
	c := p.idle[last]
	p.idle[last], p.idle = nil, p.idle[:last]
	return c, nil
}

func (p *Pool) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := address.Dial(ctx, p.addr)
	if err != nil {
		return nil, err
	}
	socket = rawsock.Wrap(socket)
	c := &conn{Conn: socket, socket: socket, pool: p}
	c.abort = c.giveUp
	if p.tls != nil {
		if c.Conn, err = p.handshake(ctx, socket); err != nil {
			socket.Close()
			return nil, fmt.Errorf("TLS handshake with %s: %w", p.addr, err)
		}
	}
	c.reader = bufio.NewReaderSize(c.Conn, readBuffer)

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		socket.Close()
		return nil, net.ErrClosed
	}
	p.open[c] = struct{}{}
	return c, nil
}

func (p *Pool) handshake(ctx context.Context, socket net.Conn) (net.Conn, error) {
	config := p.tls.Clone()
	config.NextProtos = []string{"http/1.1"}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(p.addr)
	}
	secure := tls.Client(socket, config)
	return secure, secure.HandshakeContext(ctx)
}

func (p *Pool) put(c *conn) {
	p.mu.Lock()
	keep := !p.closed && len(p.idle) < maxIdle
	if keep {
		p.idle = append(p.idle, c)
		p.sweepLater()
	}
	p.mu.Unlock()
	if !keep {
		p.discard(c)
	}
}

// sweepLater is called with the mutex.
func (p *Pool) sweepLater() {
	if p.sweeper == nil && len(p.idle) > 0 {
		p.sweeper = time.AfterFunc(sweepEvery, p.sweep)
	}
}

// sweep closes the connections that have rested too long.
func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		if time.Since(c.answered) < p.maxRest {
			return false
		}
		c.socket.Close()
		delete(p.open, c)
		return true
	})
	p.sweeper = nil
	p.sweepLater()
}

func (p *Pool) discard(c *conn) {
	c.socket.Close()
	p.mu.Lock()
	delete(p.open, c)
	p.mu.Unlock()
}
