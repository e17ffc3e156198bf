// Package grpcapi serves Triton's gRPC protocol, with gRPC's health and reflection.
package grpcapi

import (
	"context"
	"crypto/tls"
	"math"
	"path"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/internal/fair"
	"github.com/berth-gateway/berth/proxy/internal/auth"
	"github.com/berth-gateway/berth/proxy/internal/gateway"
	"github.com/berth-gateway/berth/proxy/internal/h2"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
	"github.com/berth-gateway/berth/tritonclient/inference"
)

type server struct {
	*gateway.Gateway
	sites *auth.Sites
}

func newServer(g *gateway.Gateway, config *tls.Config, handle func(*h2.Stream) error) *h2.Server {
	limits := g.Limits
	return h2.NewServer(h2.Options{
		Handle: handle, TLS: config, Log: g.Log,
		Streams: uint32(min(limits.Streams, math.MaxInt32)), Header: uint32(min(limits.Header, math.MaxInt32)),
		HandshakeTimeout: limits.HeaderTimeout, IdleTimeout: limits.IdleTimeout, WriteTimeout: limits.WriteTimeout,
	})
}

// New returns a server for every method. A nil config means plain text.
func New(g *gateway.Gateway, sites *auth.Sites, config *tls.Config) *h2.Server {
	s := &server{g, sites}
	service, routes := inference.GRPCInferenceService_ServiceDesc, newRouter(s)
	service.Methods, service.Streams = nil, s.recorded(s.methods())
	routes.RegisterService(&service, nil)
	grpc_health_v1.RegisterHealthServer(routes, health{server: s})
	reflection.Register(routes)
	return newServer(g, config, routes.handle)
}

// NewRefusing returns a server that answers every call with err: a health check at once, and any other after hold.
func NewRefusing(g *gateway.Gateway, config *tls.Config, hold func(context.Context), err error) *h2.Server {
	return newServer(g, config, func(stream *h2.Stream) error {
		switch path.Base(stream.Field(":path")) {
		case "ServerLive", "ServerReady", "Check", "Watch":
		default:
			hold(stream.Context())
		}
		return failure(stream, err)
	})
}

// unary describes a method of one request and one reply. It is served as a stream,
// so that the caller is checked before the request is read.
func unary[Request any](
	s *server, name string, who access, h func(context.Context, auth.Caller, *Request) (any, error),
) grpc.StreamDesc {
	return grpc.StreamDesc{StreamName: name, Handler: func(_ any, stream grpc.ServerStream) error {
		ctx := stream.Context()
		caller, err := s.check(ctx, who)
		if err != nil {
			return failure(stream, err)
		}
		stream.(*metered).chargeTo(caller)
		req := new(Request)
		if err := stream.RecvMsg(req); err != nil {
			return failure(stream, err)
		}
		reply, err := h(fair.WithTenant(ctx, caller.Tenant()), caller, req)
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
func failure(stream interface{ SetTrailer(metadata.MD) }, err error) error {
	if seconds := refusal.From(err).RetryAfter(); seconds > 0 {
		stream.SetTrailer(metadata.Pairs("retry-after", strconv.Itoa(seconds)))
	}
	return statusOf(err).Err()
}
