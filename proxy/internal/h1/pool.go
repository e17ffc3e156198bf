// Package h1 is the HTTP/1.1 client that the proxy forwards with.
//
// It exists for speed. http.Transport hands each request to two more goroutines
// and builds a header map for each reply, which doubles the proxy's CPU time.
// Here the caller's goroutine writes the request and reads the reply. It also
// tells a request that was never sent from one that may have run.
package h1

import (
	"bufio"
	"sync/atomic"
	"time"

	"github.com/berth-gateway/berth/internal/address"
	"github.com/berth-gateway/berth/proxy/internal/connpool"
)

const (
	readBuffer = 16 << 10
	smallBody  = 16 << 10  // up to this, copying a body behind its head is cheaper than a second write
	largeBody  = 128 << 10 // from this on, lending its pages is cheaper than copying them

	// SafeRest is how long an unused connection to any server can be kept. Many close theirs after 5 s,
	// and a request that crosses such a close cannot be told from one that ran.
	SafeRest = 3 * time.Second
)

// Pool holds the connections to one server. It is safe for concurrent use.
type Pool struct {
	conns *connpool.Pool[*conn]
	host  string
	plain bool // there is no TLS
}

// NewPool returns a pool that has no connection yet.
func NewPool(server connpool.Server) *Pool {
	p := &Pool{host: address.Host(server.Addr), plain: server.TLS == nil}
	p.conns = connpool.New(server, "http/1.1", func(base *connpool.Conn) (*conn, error) {
		c := &conn{Conn: base, pool: p, reader: bufio.NewReaderSize(base.Conn, readBuffer)}
		c.abort = c.giveUp
		return c, nil
	})
	return p
}

// Close closes every connection, those in use too, and refuses new requests.
func (p *Pool) Close() { p.conns.Close() }

// conn is one connection, with the scratch space that its exchanges reuse.
type conn struct {
	*connpool.Conn
	pool     *Pool
	reader   *bufio.Reader
	abort    func()       // giveUp, kept so that a request allocates no closure
	linger   atomic.Int64 // a request's Linger, while its reply is awaited
	head     []byte
	response Response
}

// Usable implements connpool.Client.
func (c *conn) Usable() bool { return c.Quiet() }

func (c *conn) giveUp() {
	linger := time.Duration(c.linger.Load())
	if linger == 0 || c.SetReadDeadline(time.Now().Add(linger)) != nil {
		c.Abort()
	}
}
