// Package listener bounds the number of a port's connections.
package listener

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/mem"

	"github.com/berth-gateway/berth/proxy/internal/rawsock"
)

// lingerFor is how long a refused client has to take its refusal.
const lingerFor = time.Second

type limited struct {
	net.Listener
	limit  int64
	refuse func(io.Writer)
	open   atomic.Int64
}

// Limit returns a listener that has at most limit connections.
// One more is given to refuse, on a goroutine of its own, and is then closed.
func Limit(l net.Listener, limit int, refuse func(io.Writer)) net.Listener {
	return &limited{Listener: l, limit: int64(limit), refuse: refuse}
}

func (l *limited) Accept() (net.Conn, error) {
	for {
		socket, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.open.Add(1) > l.limit {
			l.open.Add(-1)
			go l.turnAway(socket)
			continue
		}
		return &conn{Conn: rawsock.Wrap(socket), closed: sync.OnceFunc(func() { l.open.Add(-1) })}, nil
	}
}

func (l *limited) turnAway(socket net.Conn) {
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(lingerFor))
	l.refuse(socket)
	_ = closeWrite(socket)
	_, _ = io.Copy(io.Discard, socket) // closing with input unread would reset the connection, and lose the refusal
}

// conn is a connection that counts against its listener's limit until it is closed.
type conn struct {
	net.Conn
	closed func()
}

// Close implements net.Conn.
func (c *conn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// CloseWrite lets net/http end a reply without resetting the connection.
func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

// ReadOnReady lets gRPC wait for input without holding a buffer.
func (c *conn) ReadOnReady(size int, pool mem.BufferPool) (*[]byte, int, error) {
	return rawsock.ReadOnReady(c.Conn, size, pool)
}

func closeWrite(socket net.Conn) error {
	if half, ok := socket.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
