// Package grpcapi serves Triton's gRPC protocol, with gRPC's health and reflection.
package grpcapi

import (
	"context"
	"crypto/tls"
	"math"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/proxy/internal/auth"
	"github.com/berth-gateway/berth/proxy/internal/gateway"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
	"github.com/berth-gateway/berth/proxy/internal/wire"
	"github.com/berth-gateway/berth/tritonclient/inference"
)

// workers is how many calls run on goroutines whose stacks have already grown. Those beyond get new ones.
const workers = 64

type server struct{ *gateway.Gateway }

// New returns a server for every method. A nil config means plain text.
func New(g *gateway.Gateway, config *tls.Config) *grpc.Server {
	limits := g.Limits
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(wire.Codec()),
		grpc.MaxRecvMsgSize(int(min(limits.Body, limits.Decompressed, limits.Buffered, math.MaxInt32))),
		grpc.MaxHeaderListSize(uint32(min(limits.Header, math.MaxUint32))),
		grpc.ConnectionTimeout(limits.HeaderTimeout),
		grpc.StaticStreamWindowSize(wire.StreamWindow),
		grpc.StaticConnWindowSize(wire.ConnWindow),
		grpc.ReadBufferSize(wire.SocketBuffer),
		grpc.WriteBufferSize(wire.SocketBuffer),
		grpc.NumStreamWorkers(workers),
		grpc.WaitForHandlers(true),
		// Clients may ping as eagerly as any Triton could be set to allow.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Millisecond, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: limits.IdleTimeout}),
	}
	if config != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	srv, s := grpc.NewServer(options...), &server{g}
	service := inference.GRPCInferenceService_ServiceDesc
	service.Methods, service.Streams = nil, s.recorded(s.methods())
	srv.RegisterService(&service, nil)
	grpc_health_v1.RegisterHealthServer(srv, health{server: s})
	reflection.Register(srv)
	return srv
}

// unary describes a method of one request and one reply. It is served as a stream,
// so that the caller is checked before the request is read.
func unary[Request any](s *server, name string, who access, h func(context.Context, auth.Caller, *Request) (any, error)) grpc.StreamDesc {
	return grpc.StreamDesc{StreamName: name, Handler: func(_ any, stream grpc.ServerStream) error {
		ctx := stream.Context()
		caller, err := s.check(ctx, who)
		if err != nil {
			return failure(stream, err)
		}
		req := new(Request)
		if err := stream.RecvMsg(req); err != nil {
			return err
		}
		reply, err := h(ctx, caller, req)
		if err != nil {
			return failure(stream, gateway.Redact(caller, err))
		}
		return stream.SendMsg(reply)
	}}
}

// statusOf returns Triton's own status as it came, or that of a refusal.
func statusOf(err error) *status.Status {
	if st, ok := status.FromError(err); ok {
		return st
	}
	return refusal.From(err).GRPCStatus()
}

// failure returns the error with which a call ends.
func failure(stream grpc.ServerStream, err error) error {
	if seconds := refusal.From(err).RetryAfter(); seconds > 0 {
		stream.SetTrailer(metadata.Pairs("retry-after", strconv.Itoa(seconds)))
	}
	return statusOf(err).Err()
}
