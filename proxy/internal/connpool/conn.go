package connpool

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/berth-gateway/berth/internal/address"
	"github.com/berth-gateway/berth/proxy/internal/rawsock"
)

// Conn is one of a pool's connections.
type Conn struct {
	net.Conn
	// Answered is the earliest that the server can have found the connection idle. The protocol sets it.
	Answered time.Time

	socket net.Conn // beneath any TLS
}

func dial(ctx context.Context, server Server, protocol string) (*Conn, error) {
	socket, err := address.Dial(ctx, server.Addr)
	if err != nil {
		return nil, err
	}
	socket = rawsock.Wrap(socket)
	if server.TLS == nil {
		return &Conn{Conn: socket, socket: socket}, nil
	}
	config := server.TLS.Clone()
	config.NextProtos = []string{protocol}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(server.Addr)
	}
	secure := tls.Client(socket, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, fmt.Errorf("TLS handshake with %s: %w", server.Addr, err)
	}
	return &Conn{Conn: secure, socket: socket}, nil
}

// Base implements Client for a type that embeds a *Conn.
func (c *Conn) Base() *Conn { return c }

// Abort closes the connection at once, from any goroutine.
func (c *Conn) Abort() { c.socket.Close() }

// Quiet reports whether an idle connection has nothing to read: no close, and no byte.
func (c *Conn) Quiet() bool { return quiet(c.socket) }
