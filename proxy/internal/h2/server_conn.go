package h2

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

// The windows are fixed, which spares the pings with which gRPC sizes them.
const (
	// StreamWindow is the most that a client can send on a call beyond what its handler has asked for.
	StreamWindow = 1 << 20
	connWindow   = 16 << 20
)

// serverConn is a client's connection. One goroutine reads it, and any writes to it.
//
// No frame is queued. So a client that asks for more than it reads, with pings or with
// calls that are refused, stops the reader, and is cut off at the write timeout.
type serverConn struct {
	server  *Server
	socket  net.Conn // beneath any TLS
	conn    net.Conn
	streams streams
	parting parting
	permits chan struct{} // has a token for each handler that runs

	// The reader's.
	framer   *http2.Framer
	received uint32  // since the client was last given room
	arrived  *Stream // its handler starts once the frames that came with it have been read

	turn    chan struct{} // has a token while a part of a message is written
	writing sync.Mutex
	out     *output
}

func newServerConn(s *Server, socket net.Conn) *serverConn {
	c := &serverConn{
		server: s, socket: socket, conn: socket, out: newOutput(),
		permits: make(chan struct{}, s.options.Streams), turn: make(chan struct{}, 1),
	}
	if s.options.TLS != nil {
		c.conn = tls.Server(socket, s.options.TLS)
	}
	c.streams.init(int(s.options.Streams))
	c.parting.conn = c
	return c
}

// abort closes the connection and cancels its calls, from any goroutine.
func (c *serverConn) abort() {
	c.socket.Close()
	for _, s := range c.streams.removeAll() {
		s.cancel()
	}
}

// write adds frames, and writes them. A failure closes the connection.
func (c *serverConn) write(patience time.Duration, add func(*output)) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	add(c.out)
	_ = c.conn.SetWriteDeadline(time.Now().Add(patience)) // the write fails too
	err := c.out.flush(c.conn)
	if err != nil {
		c.abort()
	}
	return err
}

// control is write for frames whose failure is left for the reader to find.
func (c *serverConn) control(add func(*output)) { _ = c.write(c.server.options.WriteTimeout, add) }

// serve returns once the connection is closed and its handlers have returned.
func (c *serverConn) serve() {
	defer c.abort()
	defer context.AfterFunc(c.server.stopped, c.abort)()
	if c.inTime(c.handshake) != nil {
		return
	}
	stopWatching := c.parting.watch()
	err := c.readFrames()
	stopWatching()
	if errors.Is(err, http2.ErrFrameTooLarge) {
		err = http2.ConnectionError(http2.ErrCodeFrameSize)
	}
	if code, ok := errors.AsType[http2.ConnectionError](err); ok {
		c.control(func(o *output) { o.goAway(c.streams.refuseMore(), http2.ErrCode(code)) })
	}
	c.abort()
	c.startHandler()
	c.streams.running.Wait()
}

func (c *serverConn) readWithin(d time.Duration) {
	_ = c.socket.SetReadDeadline(time.Now().Add(d)) // the reads fail too
}

// inTime gives the reads of a handshake their deadline, which comes sooner if the server stops.
func (c *serverConn) inTime(handshake func() error) error {
	c.readWithin(c.server.options.HandshakeTimeout)
	hurried := make(chan struct{})
	disarm := context.AfterFunc(c.server.stopping, func() { c.readWithin(promptly); close(hurried) })
	err := handshake()
	if !disarm() {
		<-hurried
	}
	return errors.Join(err, c.socket.SetReadDeadline(time.Time{}))
}

func (c *serverConn) handshake() error {
	o := &c.server.options
	err := c.write(o.HandshakeTimeout, func(out *output) {
		out.settings(0,
			http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: o.Streams},
			http2.Setting{ID: http2.SettingInitialWindowSize, Val: StreamWindow},
			http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: o.Header},
		)
		out.windowUpdate(0, connWindow-firstWindow)
	})
	if err != nil {
		return err
	}
	in, preface := newInput(c.conn, o.TLS != nil), make([]byte, len(http2.ClientPreface))
	if _, err := io.ReadFull(in, preface); err != nil || string(preface) != http2.ClientPreface {
		return errProtocol
	}
	in.beforeWait, c.framer = c.startHandler, newFramer(in, o.Header)
	first, err := c.framer.ReadFrame()
	if _, ok := first.(*http2.SettingsFrame); err != nil || !ok {
		return errProtocol
	}
	return c.handle(first)
}

// startHandler starts the handler of the call that arrived last. A client can cancel calls faster than their handlers
// return, so those are bounded too. At that bound nothing is read until the handler of a closed stream has returned.
func (c *serverConn) startHandler() {
	if s := c.arrived; s != nil {
		c.arrived = nil
		c.permits <- struct{}{}
		c.server.workers.run(s)
	}
}

func (c *serverConn) handlerReturned() {
	<-c.permits
	if c.streams.finish() {
		c.parting.leave(catchUp)
	}
}
