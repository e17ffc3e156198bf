package upstream

import (
	"context"
	"math"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/internal/address"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/proxy/internal/rawsock"
	"github.com/berth-gateway/berth/proxy/internal/wire"
)

// Fixed windows spare the pings with which gRPC sizes them, and large buffers spare system calls.
const (
	streamWindow = 1 << 20
	connWindow   = 16 << 20
	socketBuffer = 256 << 10
)

// agentIdle is how long an unused gRPC connection to an agent's server is kept. There may be
// a thousand, and each costs more memory than its server's models.
const agentIdle = 3 * time.Second

// Conn is a gRPC channel that is made at its first call, since even an idle one has three goroutines.
type Conn struct {
	server *route.Server

	once    sync.Once
	channel *grpc.ClientConn
	err     error
}

// Invoke implements grpc.ClientConnInterface.
func (c *Conn) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	if c.once.Do(c.open); c.err != nil {
		return c.err
	}
	return c.channel.Invoke(ctx, method, args, reply, opts...)
}

// NewStream implements grpc.ClientConnInterface.
func (c *Conn) NewStream(
	ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	if c.once.Do(c.open); c.err != nil {
		return nil, c.err
	}
	return c.channel.NewStream(ctx, desc, method, opts...)
}

func (c *Conn) close() {
	c.once.Do(func() { c.err = status.Errorf(codes.Unavailable, "server %s has gone down", c.server.Name) })
	if c.channel != nil {
		c.channel.Close()
	}
}

func (c *Conn) open() {
	srv := c.server
	security, readBuffer := insecure.NewCredentials(), socketBuffer
	if srv.TLS != nil {
		// TLS has a buffer of its own, and a second for each of a thousand servers would be most of a gateway's memory.
		security, readBuffer = credentials.NewTLS(srv.TLS), 0
	}
	var idle time.Duration // for ever
	if onAgent(srv) {
		idle = agentIdle
	}
	// There are no keepalive pings, which Triton punishes. The scheduler notices a frozen server.
	channel, err := grpc.NewClient(address.GRPCTarget(srv.GRPC),
		grpc.WithTransportCredentials(security),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := address.Dial(ctx, srv.GRPC)
			return rawsock.Wrap(conn), err
		}),
		grpc.WithIdleTimeout(idle),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay: 20 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 500 * time.Millisecond,
			},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithReadBufferSize(readBuffer),
		grpc.WithWriteBufferSize(socketBuffer),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(wire.Codec()), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	)
	if c.channel = channel; err != nil {
		c.err = status.Errorf(codes.Unavailable, "connect to server %s: %v", srv.Name, err)
	}
}
