package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/internal/peer"
)

const handshakeTimeout = 5 * time.Second

// accept sorts gateways' connections by the TLS server name that they ask for: calls
// to the agent go through door, and the rest are joined to the run that they name.
func (a *agent) accept(ctx context.Context, l net.Listener, door *door) {
	var conns sync.WaitGroup
	defer conns.Wait()
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			a.Logger.Warn("cannot accept a connection", zap.Error(err))
			time.Sleep(Heartbeat / 10) // such as for want of file descriptors
			continue
		}
		conns.Go(func() {
			if !a.sort(ctx, conn.(*tls.Conn), door) {
				conn.Close()
			}
		})
	}
}

// sort reports whether it has handed the connection on.
func (a *agent) sort(ctx context.Context, conn *tls.Conn, door *door) bool {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	select {
	case <-a.welcomed: // the leader's first call can overtake its answer to the first Hello
	case <-ctx.Done():
	}
	if conn.HandshakeContext(ctx) != nil {
		return false
	}
	state := conn.ConnectionState()
	_, service, _ := peer.ParseName(state.ServerName)
	if service == peer.Calls {
		return door.pass(conn)
	}
	for _, s := range a.servers {
		if r := s.run.Load(); r != nil && r.id == service {
			r.tunnel(conn, state.NegotiatedProtocol)
		}
	}
	return false
}

// tunnel copies bytes both ways until either end, or the run, is over. Only gRPC is spoken over HTTP/2.
func (r *run) tunnel(gateway *tls.Conn, protocol string) {
	at := r.Address()
	dial, target := new(net.Dialer).DialContext, at.HTTP
	if protocol == "h2" {
		target = at.GRPC
	}
	if at.TLS != nil {
		config := at.TLS.Clone()
		config.NextProtos = []string{protocol}
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	triton, err := dial(r.ctx, "tcp", target)
	if err != nil {
		return
	}
	hangUp := func() {
		triton.Close()
		gateway.NetConn().Close() // without a closing message, which would wait on a gateway that is cut off
	}
	defer context.AfterFunc(r.ctx, hangUp)()
	var back sync.WaitGroup
	back.Go(func() {
		_, _ = io.Copy(gateway, triton) // each end sees an error as a broken connection
		hangUp()
	})
	_, _ = io.Copy(triton, gateway)
	triton.Close()
	back.Wait()
}

// door is a listener whose connections are handed to it.
type door struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newDoor(addr net.Addr) *door {
	return &door{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (d *door) pass(conn net.Conn) bool {
	select {
	case d.conns <- conn:
		return true
	case <-d.closed:
		return false
	}
}

func (d *door) Accept() (net.Conn, error) {
	select {
	case conn := <-d.conns:
		return conn, nil
	case <-d.closed:
		return nil, net.ErrClosed
	}
}

func (d *door) Close() error {
	d.once.Do(func() { close(d.closed) })
	return nil
}

func (d *door) Addr() net.Addr { return d.addr }
