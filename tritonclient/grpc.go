package tritonclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/tritonclient/inference"
)

type grpcClient struct {
	base
	conn  grpc.ClientConnInterface
	owned *grpc.ClientConn // nil if the connection is the caller's
	stub  inference.GRPCInferenceServiceClient

	buffers bufferPool
}

// NewGRPC returns a client for Triton's gRPC port at addr, such as
// "localhost:8001". It connects at the first call. It sends no keepalive pings,
// for which Triton would end a long load.
func NewGRPC(addr string, opts ...Option) (Client, error) {
	o, err := newClientOptions(opts)
	switch {
	case err != nil:
		return nil, err
	case o.httpClient != nil:
		return nil, badInput("WithHTTPClient is for NewHTTP")
	case o.conn != nil && o.dialOptions != nil:
		return nil, badInput("WithDialOptions has no effect on your own connection: set them there")
	}
	c := &grpcClient{conn: o.conn}
	if c.conn == nil {
		if c.owned, err = dial(addr, o); err != nil {
			return nil, err
		}
		c.conn = c.owned
	}
	c.base, c.stub = newBase(o), inference.NewGRPCInferenceServiceClient(c.conn)
	return c, nil
}

func dial(addr string, o clientOptions) (*grpc.ClientConn, error) {
	if addr == "" || strings.HasPrefix(addr, "http://") || strings.HasPrefix(addr, "https://") {
		return nil, badInput("gRPC address %q: write it as HOST:PORT", addr)
	}
	creds := insecure.NewCredentials()
	if o.tls != nil {
		creds = credentials.NewTLS(o.tls)
	}
	// Calls fail between attempts to connect, which gRPC would space up to two minutes apart.
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = 50*time.Millisecond, time.Second
	return grpc.NewClient(target(addr), append([]grpc.DialOption{
		grpc.WithTransportCredentials(creds),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: connectTimeout}),
		// Tensors outgrow gRPC's defaults, and a window that adapts costs a ping with each reply.
		grpc.WithStaticStreamWindowSize(4 << 20), grpc.WithStaticConnWindowSize(16 << 20),
		grpc.WithReadBufferSize(256 << 10), grpc.WithWriteBufferSize(256 << 10),
	}, o.dialOptions...)...)
}

// target has HOST:PORT looked up at each dial. gRPC's own resolver would first wait for a
// TXT record, which an offline network never sends, and keep a restarted server's old address for 30 s.
func target(addr string) string {
	if _, port, _ := net.SplitHostPort(addr); port != "" && strings.Trim(port, "0123456789") == "" {
		return "passthrough:///" + addr
	}
	return addr
}

func (c *grpcClient) Close() error {
	c.close(net.ErrClosed)
	if c.owned == nil {
		return nil
	}
	if err := c.owned.Close(); status.Code(err) != codes.Canceled { // Canceled: closed before
		return err
	}
	return nil
}

// unary makes one call of a generated method.
func unary[Req, Resp any](ctx context.Context, c *grpcClient, o *callOptions,
	method func(context.Context, Req, ...grpc.CallOption) (Resp, error), req Req, extra ...grpc.CallOption,
) (resp Resp, err error) {
	ctx, done, err := c.begin(ctx, o)
	if err != nil {
		return resp, err
	}
	defer done()
	var (
		server  peer.Peer
		trailer metadata.MD
	)
	extra = append(extra, grpc.MaxCallRecvMsgSize(c.maxMessage), grpc.Peer(&server), grpc.Trailer(&trailer))
	if resp, err = method(outgoing(ctx, o), req, extra...); err != nil {
		return resp, grpcError(ctx, err, server.Addr != nil, trailer)
	}
	return resp, nil
}

func outgoing(ctx context.Context, o *callOptions) context.Context {
	if len(o.header) == 0 {
		return ctx
	}
	md, _ := metadata.FromOutgoingContext(ctx)
	md = md.Copy()
	for key, values := range o.header {
		md.Set(key, values...)
	}
	return metadata.NewOutgoingContext(ctx, md)
}

// grpcError tells the server's answer from a failure on the way, which gRPC
// reports with the same codes. Only an answer has a trailer or Triton's wording.
func grpcError(ctx context.Context, err error, sent bool, trailer metadata.MD) *Error {
	s := status.Convert(err)
	answer := &Error{Code: s.Code(), Message: s.Message()}
	var cause error
	switch code := s.Code(); {
	case ctx.Err() != nil && (code == codes.Canceled || code == codes.DeadlineExceeded):
		cause = contextError(ctx)
	case code == codes.DeadlineExceeded: // the server's clock can beat ours to the deadline
		cause = fmt.Errorf("%w: %s", context.DeadlineExceeded, s.Message())
	case !sent, len(trailer) == 0 && answer.reason() == nil && (code == codes.Unavailable || code == codes.Internal ||
		code == codes.Canceled || code == codes.ResourceExhausted):
		cause = errors.New(s.Message())
	default:
		return answer
	}
	e := unanswered(sent, cause)
	e.Code, e.Message = s.Code(), s.Message()
	return e
}
