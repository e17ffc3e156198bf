package httpapi

import (
	"bytes"
	"context"
	"net"
	"net/http"

	"github.com/berth-gateway/berth/proxy/internal/h1"
)

// Triton can hand headers to a model as parameters, under their names as the client
// spelled them. net/http respells them, so each connection keeps the head as it came.

// maxKept bounds the part of a head that is kept. Names past it stay canonical.
const maxKept = 64 << 10

// KeepSpelling wraps the listener of a server that New made. It goes outside any TLS.
func KeepSpelling(l net.Listener) net.Listener { return spellingListener{l} }

type spellingListener struct{ net.Listener }

func (l spellingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &spellingConn{Conn: conn}, nil
}

// spellingConn needs no lock: net/http changes a connection's state only while nothing reads it.
type spellingConn struct {
	net.Conn
	head    []byte // and whatever was read with it
	serving bool
}

func (c *spellingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.serving && len(c.head) < maxKept {
		c.head = append(c.head, p[:n]...)
	}
	return n, err
}

// CloseWrite lets net/http end a reply without resetting the connection.
func (c *spellingConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

func followState(conn net.Conn, state http.ConnState) {
	switch c, ok := conn.(*spellingConn); {
	case ok && state == http.StateActive:
		c.serving = true
	case ok && state == http.StateIdle:
		c.serving, c.head = false, c.head[:0]
	}
}

// respell gives a request's headers their names as they came, except those that Berth reads.
func respell(r *http.Request) {
	c, ok := r.Context().Value(connKey{}).(*spellingConn)
	if !ok {
		return
	}
	head, _, _ := bytes.Cut(c.head, []byte("\r\n\r\n"))
	_, fields, _ := bytes.Cut(head, []byte("\n"))
	for line := range bytes.Lines(fields) {
		spelled, _, _ := bytes.Cut(line, []byte(":"))
		if _, same := r.Header[string(spelled)]; same {
			continue
		}
		name := http.CanonicalHeaderKey(string(spelled))
		if values, ok := r.Header[name]; ok && !h1.OwnField(name) && name != encodingHeader && name != jsonSizeHeader {
			delete(r.Header, name)
			r.Header[string(spelled)] = values
		}
	}
}
