package h2

import (
	"bytes"
	"fmt"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"

	"github.com/berth-gateway/berth/internal/address"
	"github.com/berth-gateway/berth/proxy/internal/connpool"
)

const (
	maxReplyHeader = 1 << 20
	lastStream     = 1 << 30
	// catchUpTime is how long a frame that came to an idle connection may take to be whole.
	catchUpTime = time.Second
)

// clientConn is a connection that has at most one stream open. It reads
// a reply as it comes, so it gives the server the largest windows.
type clientConn struct {
	*connpool.Conn
	abort  func() // Abort, kept so that a call allocates no closure
	in     *input
	framer *http2.Framer
	out    *output
	fixed  []byte // the encoded fields that every request has

	window       int64  // how much more the server takes on the connection
	streamWindow int64  // and on a new stream
	received     uint32 // since the server was last given room
	spent        bool   // it takes no more calls

	call clientCall
}

// newClientConn waits for the server to speak, so that a port with nothing behind it is found before a call is sent.
func newClientConn(base *connpool.Conn, server connpool.Server, method string) (*clientConn, error) {
	c := &clientConn{
		Conn: base, abort: base.Abort, in: newInput(base.Conn, server.TLS != nil), out: newOutput(),
		window: firstWindow, streamWindow: firstWindow, call: clientCall{ended: true},
	}
	c.framer = newFramer(c.in, maxReplyHeader)
	c.encodeFixed(server, method)
	c.out.add([]byte(http2.ClientPreface))
	c.out.settings(0,
		http2.Setting{ID: http2.SettingEnablePush}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: maxWindow})
	c.out.windowUpdate(0, maxWindow-firstWindow)
	if err := c.out.flush(c); err != nil {
		return nil, err
	}
	if err := c.step(); err != nil {
		return nil, fmt.Errorf("the server did not answer in HTTP/2: %w", err)
	}
	return c, nil
}

// encodeFixed turns HPACK's table off, so that the same bytes serve for every request.
func (c *clientConn) encodeFixed(server connpool.Server, method string) {
	o, scheme := c.out, "http"
	if server.TLS != nil {
		scheme = "https"
	}
	o.encoder.SetMaxDynamicTableSize(0)
	o.field(":method", "POST")
	o.field(":scheme", scheme)
	o.field(":path", method)
	o.field(":authority", address.Host(server.Addr))
	o.field("content-type", contentType)
	o.field("te", "trailers")
	o.field("grpc-accept-encoding", "identity") // a reply goes on to the client as it is
	c.fixed = bytes.Clone(o.block.Next(o.block.Len()))
}

// Usable implements connpool.Client. A server may send pings and the like at any time.
func (c *clientConn) Usable() bool {
	for !c.spent && (len(c.in.unread) > 0 || !c.Quiet()) {
		if c.SetDeadline(time.Now().Add(catchUpTime)) != nil || c.step() != nil || c.SetDeadline(time.Time{}) != nil {
			return false
		}
	}
	return !c.spent
}

// roundTrip sends a request, and reads until its call has ended. That may be before all of it is sent.
func (c *clientConn) roundTrip(md metadata.MD, message mem.BufferSlice) (err error) {
	c.call = clientCall{id: (c.call.id + 1) | 1}
	c.spent = c.spent || c.call.id >= lastStream
	c.out.block.Write(c.fixed)
	c.out.metadata(md)
	c.out.headers(c.call.id, false)
	for m := newOutgoing(message); err == nil && !c.call.ended; {
		n := min(int64(m.left), batchSize, c.window, c.streamWindow+c.call.credit)
		if n <= 0 {
			if err = c.out.flush(c); err == nil {
				err = c.step()
			}
			continue
		}
		c.window, c.call.credit = c.window-n, c.call.credit-n
		c.out.data(c.call.id, m, int(n), true)
		err = c.out.flush(c)
		c.call.sent = err == nil && m.left == 0
	}
	return err
}

// step reads one frame, and acts on it.
func (c *clientConn) step() error {
	frame, err := c.framer.ReadFrame()
	if err != nil {
		return cutShort(err)
	}
	head := frame.Header()
	if head.Type == http2.FrameData {
		if c.received += head.Length; c.received > maxWindow/2 {
			c.out.windowUpdate(0, c.received)
			c.received = 0
		}
	}
	switch {
	case head.StreamID == 0:
		err = c.control(frame)
	case head.StreamID == c.call.id && !c.call.ended:
		err = c.call.receive(frame)
	}
	if c.out.flush(c) != nil {
		c.spent = true // the rest of the reply may have come all the same
	}
	return err
}

func (c *clientConn) control(frame http2.Frame) error {
	switch f := frame.(type) {
	case *http2.WindowUpdateFrame:
		c.window += int64(f.Increment)
	case *http2.PingFrame:
		if !f.IsAck() {
			c.out.ping(http2.FlagPingAck, f.Data)
		}
	case *http2.SettingsFrame:
		if size, ok := f.Value(http2.SettingInitialWindowSize); ok {
			c.streamWindow = int64(size)
		}
		if !f.IsAck() {
			c.out.settings(http2.FlagSettingsAck)
		}
	case *http2.GoAwayFrame:
		if c.spent = true; f.LastStreamID < c.call.id {
			c.call.refused = true
			return fmt.Errorf("the server is closing the connection with %v %.200q", f.ErrCode, f.DebugData())
		}
	}
	return nil
}
