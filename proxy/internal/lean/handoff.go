package lean

import (
	"context"
	"net"
	"net/http"
)

// maxKept bounds the part of a head that Head returns.
const maxKept = 64 << 10

// Head returns a request's head as it came, perhaps with some of the body, since the
// names in r.Header have been respelled. It may be empty if none was.
func Head(r *http.Request) []byte {
	if head, ok := r.Context().Value(headKey{}).(*[]byte); ok {
		return *head
	}
	return nil
}

type headKey struct{}

// handedConn is a connection that has gone to net/http, with what had been read of it.
// It needs no lock: net/http changes a connection's state only while nothing reads it.
type handedConn struct {
	net.Conn
	unread  []byte
	head    []byte
	serving bool
}

func (c *handedConn) Read(p []byte) (n int, err error) {
	if n = copy(p, c.unread); n > 0 {
		c.unread = c.unread[n:]
	} else {
		n, err = c.Conn.Read(p)
	}
	if !c.serving && len(c.head) < maxKept {
		c.head = append(c.head, p[:n]...)
	}
	return n, err
}

// CloseWrite lets net/http end a reply without resetting the connection.
func (c *handedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}

func withHead(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, headKey{}, &conn.(*handedConn).head)
}

func followState(conn net.Conn, state http.ConnState) {
	switch c := conn.(*handedConn); state {
	case http.StateActive:
		c.serving = true
	case http.StateIdle:
		c.serving, c.head = false, c.head[:0]
	}
}
