package h2

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
)

// acceptPause follows a failure to accept, such as being out of file descriptors.
const acceptPause = 50 * time.Millisecond

// ErrServerClosed is what Serve returns after Shutdown.
var ErrServerClosed = errors.New("h2: server closed")

// Options must all be set, but for TLS.
type Options struct {
	// Handle serves one call, which then ends with the status of its error.
	Handle func(*Stream) error
	TLS    *tls.Config
	Log    *zap.Logger

	Streams uint32 // the most calls at once on a connection
	Header  uint32 // the most bytes of a call's fields

	HandshakeTimeout time.Duration
	IdleTimeout      time.Duration
	WriteTimeout     time.Duration // for frames that are no part of a message; past it the connection is closed
}

// Server is safe for concurrent use.
type Server struct {
	options Options
	workers workers

	stopping, stopped context.Context
	stop, cutOff      context.CancelFunc

	mu    sync.Mutex // orders a new connection and the wait for all
	conns sync.WaitGroup
}

// NewServer returns a server, whose Shutdown must be called in the end.
func NewServer(o Options) *Server {
	if o.TLS != nil {
		o.TLS = o.TLS.Clone()
		o.TLS.NextProtos, o.TLS.CipherSuites = []string{"h2"}, nil
		for _, suite := range tls.CipherSuites() {
			if !strings.Contains(suite.Name, "_CBC_") { // HTTP/2 forbids those
				o.TLS.CipherSuites = append(o.TLS.CipherSuites, suite.ID)
			}
		}
	}
	s := &Server{options: o}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.stopped, s.cutOff = context.WithCancel(context.Background())
	return s
}

// Serve takes connections until Shutdown, and closes the listener.
func (s *Server) Serve(l net.Listener) error {
	defer l.Close()
	defer context.AfterFunc(s.stopping, func() { l.Close() })()
	for {
		socket, err := l.Accept()
		switch {
		case err == nil:
			s.start(socket)
		case s.stopping.Err() != nil:
			return ErrServerClosed
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			s.options.Log.Warn("cannot accept a gRPC connection", zap.Error(err))
			time.Sleep(acceptPause)
		}
	}
}

func (s *Server) start(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		socket.Close()
		return
	}
	s.conns.Go(newServerConn(s, socket).serve)
}

// Shutdown tells the clients to go, and gives their calls until ctx ends. It returns once every handler has.
func (s *Server) Shutdown(ctx context.Context) {
	defer context.AfterFunc(ctx, s.cutOff)()
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.conns.Wait()
	s.workers.close()
}
