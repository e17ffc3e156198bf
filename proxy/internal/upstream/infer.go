package upstream

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/proxy/internal/connpool"
	"github.com/berth-gateway/berth/proxy/internal/h2"
	"github.com/berth-gateway/berth/proxy/internal/wire"
	"github.com/berth-gateway/berth/tritonclient/inference"
)

// maxSolo is how many calls have a connection each, which is the faster way. Any
// more share one, since a server may be allowed as few as 1,024 open files.
const maxSolo = 64

// Infer calls ModelInfer, and returns an error only if it has no answer.
// That wraps connpool.ErrNotSent if the server is known not to have run the call.
func (s *Server) Infer(ctx context.Context, md metadata.MD, request *wire.Frame) (h2.Reply, error) {
	select {
	case s.solos <- struct{}{}:
		defer func() { <-s.solos }()
		return s.solo.Call(ctx, md, request.Buffers())
	default:
		return s.inferShared(ctx, md, request)
	}
}

func (s *Server) inferShared(ctx context.Context, md metadata.MD, request *wire.Frame) (h2.Reply, error) {
	var (
		reply   h2.Reply
		message wire.Frame
		reached peer.Peer
	)
	err := s.Conn.Invoke(metadata.NewOutgoingContext(ctx, md), inference.GRPCInferenceService_ModelInfer_FullMethodName,
		request, &message, grpc.Header(&reply.Header), grpc.Trailer(&reply.Trailer), grpc.Peer(&reached))
	if err == nil {
		reply.Message = message.Buffers()
		return reply, nil
	}
	message.Free()
	// The connection's errors have codes that Triton's have too. But it
	// sends an error as a trailer alone, which then holds the content type.
	switch st := status.Convert(err); {
	case len(reply.Trailer) > 0 || st.Code() != codes.Unavailable && st.Code() != codes.Canceled:
		reply.Status = st
		return reply, nil
	case reached.Addr == nil:
		return h2.Reply{}, fmt.Errorf("%w: %w", connpool.ErrNotSent, err)
	}
	return h2.Reply{}, err
}
