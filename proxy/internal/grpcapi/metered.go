package grpcapi

import (
	"math"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/proxy/internal/auth"
	"github.com/berth-gateway/berth/proxy/internal/h2"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
	"github.com/berth-gateway/berth/proxy/internal/spool"
	"github.com/berth-gateway/berth/proxy/internal/wire"
	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

const (
	// maxKeyless bounds a message of the calls that never need a key.
	maxKeyless = 4 << 10
	// maxShort bounds a message of the other calls, but inference and Triton's load.
	maxShort = 1 << 20
	// maxKeylessStreams bounds the open calls of reflection. Each can fill a window that Berth has yet to read.
	maxKeylessStreams = 32
)

var codec = wire.Codec()

// bound is the most that one of a method's messages may be.
type bound struct {
	size    int64 // as sent, and once decompressed
	advice  string
	keyless bool // a full budget does not refuse it, since probes must be answered
}

func (s *server) boundOf(service, method string) bound {
	const short = "this call takes no more"
	switch {
	case service != pb.GRPCInferenceService_ServiceDesc.ServiceName, method == "ServerLive", method == "ServerReady":
		return bound{maxKeyless, short, true}
	case method == "ModelInfer", method == "ModelStreamInfer", method == "RepositoryModelLoad":
		most := min(s.Limits.Body, s.Limits.Decompressed, s.Limits.Buffered, math.MaxInt32)
		return bound{most, "send less at once, or raise limits.body, limits.decompressed and limits.buffered", false}
	}
	return bound{maxShort, short, false}
}

// metered is a call whose messages, in both directions, count against the budget for as long as they are held.
// It is a grpc.ServerStream.
type metered struct {
	*h2.Stream
	server *server
	spool  *spool.Spool
	method *grpc.StreamDesc
	bound  *bound
	held   int64 // for the last message that was decoded
}

func (s *server) meter(service string, impl any, method grpc.StreamDesc) func(*h2.Stream) error {
	limit := s.boundOf(service, method.StreamName)
	var open atomic.Int32
	return func(stream *h2.Stream) error {
		c := &metered{Stream: stream, server: s, spool: s.Spool, method: &method, bound: &limit}
		if limit.keyless && method.ClientStreams {
			defer open.Add(-1)
			if open.Add(1) > maxKeylessStreams {
				return failure(c, refusal.New(refusal.TooMany, "%d such calls are open; try again", maxKeylessStreams))
			}
		}
		defer func() { c.spool.Release(c.held) }()
		return method.Handler(impl, c)
	}
}

// chargeTo has the call count against its caller's part of the budget. Call it before any message.
func (c *metered) chargeTo(caller auth.Caller) { c.spool = c.spool.For(caller.Tenant()) }

func (c *metered) SetHeader(md metadata.MD) error {
	c.Stream.SetHeader(md)
	return nil
}

// SendHeader leaves the header to go with the first message. No service here needs it sooner.
func (c *metered) SendHeader(md metadata.MD) error { return c.SetHeader(md) }

// SendMsg returns once the message has been written. As in Triton, it is not compressed.
func (c *metered) SendMsg(m any) error {
	data, err := codec.Marshal(m)
	if err != nil {
		return status.Errorf(codes.Internal, "cannot encode the reply: %v", err)
	}
	defer data.Free()
	size, pace := int64(data.Len()), h2.Pace{Patience: c.server.Limits.WriteTimeout}
	c.spool.Charge(size)
	defer c.spool.Release(size)
	if c.method.ServerStreams {
		return c.Send(data, pace)
	}
	return c.SendLast(data, pace)
}
