package h2

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

const (
	// promptly is how long a client has to answer the warning, or to finish its handshake once the server stops.
	promptly = time.Second
	// catchUp is how long it has to read its last reply, which may all be in the sockets' buffers.
	catchUp = 5 * time.Second
)

var (
	warningPing = [8]byte{'w', 'a', 'r', 'n', 'i', 'n', 'g'}
	lastPing    = [8]byte{'g', 'o', 'o', 'd', 'b', 'y', 'e'}
)

// parting ends a connection in order. The client is first warned. Once it has answered a ping, all that it sent
// before has come, and it is told which call was the last. Once it has answered another, it has every reply.
type parting struct {
	conn *serverConn

	mu    sync.Mutex
	stage stage
	timer *time.Timer // for the idle timeout, and then for the ping
}

type stage int

const (
	staying stage = iota
	warned
	parted
)

// watch parts when the server stops or the connection has been idle, until stop is called.
func (p *parting) watch() (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	server := p.conn.server
	p.timer = time.AfterFunc(server.options.IdleTimeout, p.review)
	disarm := context.AfterFunc(server.stopping, p.warn)
	return func() {
		disarm()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.stage = parted
		p.timer.Stop()
	}
}

func (p *parting) review() {
	p.mu.Lock()
	stage, left := p.stage, p.conn.server.options.IdleTimeout-p.conn.streams.idleFor()
	if stage == staying && left > 0 {
		p.timer.Reset(left)
	}
	p.mu.Unlock()
	if stage == warned {
		p.confirm()
	} else if left <= 0 {
		p.warn()
	}
}

// advance reports whether it was the one to leave a stage. It is called with the connection's
// writing lock, so that the two GOAWAY frames keep their order.
func (p *parting) advance(from stage) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stage != from {
		return false
	}
	if p.stage++; p.stage == warned {
		p.timer.Reset(promptly)
	}
	return true
}

func (p *parting) warn() {
	p.conn.control(func(o *output) {
		if p.advance(staying) {
			o.goAway(math.MaxInt32, http2.ErrCodeNo)
			o.ping(0, warningPing)
		}
	})
}

func (p *parting) confirm() {
	var idle time.Duration
	p.conn.control(func(o *output) {
		if p.advance(warned) {
			o.goAway(p.conn.streams.refuseMore(), http2.ErrCodeNo)
			idle = p.conn.streams.idleFor()
		}
	})
	if idle > 0 {
		p.leave(max(catchUp-idle, promptly))
	}
}

// leave follows the last reply. To close at once could reset the connection, and lose the reply's end.
func (p *parting) leave(patience time.Duration) {
	p.conn.control(func(o *output) { o.ping(0, lastPing) })
	p.conn.readWithin(patience)
}
