package h2

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

// partingTime is how long a client has for each of its steps: to answer the ping, and to close its end.
const partingTime = time.Second

var partingPing = [8]byte{'g', 'o', 'o', 'd', 'b', 'y', 'e'}

// parting ends a connection without losing a call. The client is first warned. Once it has answered a
// ping, all that it sent before the warning has come, and it is told which call was the last.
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
		p.timer.Reset(partingTime)
	}
	return true
}

func (p *parting) warn() {
	p.conn.control(func(o *output) {
		if p.advance(staying) {
			o.goAway(math.MaxInt32, http2.ErrCodeNo)
			o.ping(0, partingPing)
		}
	})
}

func (p *parting) confirm() {
	p.conn.control(func(o *output) {
		if p.advance(warned) {
			o.goAway(p.conn.streams.refuseMore(), http2.ErrCodeNo)
			if p.conn.streams.idleFor() > 0 {
				p.hangUp()
			}
		}
	})
}

// hangUp ends the reader soon. To close with input unread would reset the connection, and could lose the last reply.
func (p *parting) hangUp() {
	_ = p.conn.socket.SetReadDeadline(time.Now().Add(partingTime)) // fails only if it is closed
}
