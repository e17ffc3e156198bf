package h2

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/proxy/internal/connpool"
)

// Client calls one unary method of one server. Each connection has one call at a time,
// which the caller's goroutine writes and reads. It is safe for concurrent use.
type Client struct {
	conns *connpool.Pool[*clientConn]
}

// NewClient returns a client that has no connection yet. method is as in "/package.Service/Method".
func NewClient(server connpool.Server, method string) *Client {
	start := func(base *connpool.Conn) (*clientConn, error) { return newClientConn(base, server, method) }
	return &Client{connpool.New(server, "h2", start)}
}

// Close closes every connection, those in use too, and refuses new calls.
func (cl *Client) Close() { cl.conns.Close() }

// Reply is a server's answer.
type Reply struct {
	Status          *status.Status  // nil for OK
	Message         mem.BufferSlice // if it is OK; the caller frees it
	Header, Trailer metadata.MD
}

// Call sends a message, and returns an error only if it has no answer. If the server
// cannot have run the call, that wraps connpool.ErrNotSent. The end of ctx cancels the call.
func (cl *Client) Call(ctx context.Context, md metadata.MD, message mem.BufferSlice) (Reply, error) {
	for get := cl.conns.Get; ; get = cl.conns.Dial {
		c, err := get(ctx)
		if err != nil {
			return Reply{}, fmt.Errorf("%w: %w", connpool.ErrNotSent, err)
		}
		reused := !c.Answered.IsZero()
		reply, mayHaveRun, err := cl.exchange(ctx, c, md, message)
		switch {
		case err == nil || mayHaveRun:
			return reply, err
		case !reused || ctx.Err() != nil:
			return Reply{}, fmt.Errorf("%w: %w", connpool.ErrNotSent, err)
		}
		// A server may end an old connection, and still take new ones.
	}
}

// exchange makes a call on c, and gives c back.
func (cl *Client) exchange(
	ctx context.Context, c *clientConn, md metadata.MD, message mem.BufferSlice,
) (reply Reply, mayHaveRun bool, err error) {
	disarm := context.AfterFunc(ctx, c.abort)
	if err = c.roundTrip(md, message); err == nil {
		reply, err = c.call.result()
	}
	c.call.data.free()
	c.Answered, mayHaveRun = time.Now(), c.call.mayHaveRun()
	if disarm() && err == nil && c.call.closed() && !c.spent {
		cl.conns.Put(c)
	} else {
		cl.conns.Discard(c)
	}
	return reply, mayHaveRun, err
}
