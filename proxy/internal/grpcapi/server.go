// Package grpcapi serves Triton's gRPC protocol, with gRPC's health and reflection.
package grpcapi

import (
	"context"
	"crypto/tls"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/proxy/internal/auth"
	"github.com/berth-gateway/berth/proxy/internal/gateway"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
	"github.com/berth-gateway/berth/proxy/internal/upstream"
	"github.com/berth-gateway/berth/proxy/internal/wire"
	"github.com/berth-gateway/berth/tritonclient/inference"
)

// workers is how many calls run on goroutines whose stacks have already grown. Those beyond get new ones.
const workers = 64

type server struct{ *gateway.Gateway }

// New returns a server for every method. A nil config means plain text.
func New(g *gateway.Gateway, config *tls.Config) *grpc.Server {
	s, limits := &server{g}, g.Limits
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
		grpc.StreamInterceptor(s.guardReflection),
		// Clients may ping as eagerly as any Triton could be set to allow.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Millisecond, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: limits.IdleTimeout}),
	}
	if config != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	srv := grpc.NewServer(options...)
	service := inference.GRPCInferenceService_ServiceDesc
	service.Methods, service.Streams = nil, s.recorded(s.methods())
	srv.RegisterService(&service, nil)
	srv.RegisterService(s.healthService(), nil)
	reflection.Register(srv)
	return srv
}

// guardReflection keeps reflection, which has to read its requests, to those who may infer.
func (s *server) guardReflection(service any, stream grpc.ServerStream, call *grpc.StreamServerInfo, serve grpc.StreamHandler) error {
	if strings.HasPrefix(call.FullMethod, "/grpc.reflection.") {
		if _, err := s.check(stream.Context(), inferrers); err != nil {
			return failure(stream, err)
		}
	}
	return serve(service, stream)
}

// access is who may make a call.
type access int

const (
	inferrers access = iota
	admins
)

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

func (s *server) check(ctx context.Context, who access) (auth.Caller, error) {
	switch {
	case who == admins:
		from := auth.Source{Header: http.Header{}}
		if p, ok := peer.FromContext(ctx); ok {
			from.Addr = p.Addr.String()
		}
		md, _ := metadata.FromIncomingContext(ctx)
		for key, values := range md {
			from.Header[http.CanonicalHeaderKey(key)] = values
		}
		return auth.Caller{}, s.Guard.Control(from)
	case s.Guard.HasKeys():
		return s.Guard.Identify(firstValue(ctx, "authorization"))
	}
	return auth.Caller{}, nil
}

func firstValue(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}

// errorsAsStatus is the metadata with which a client asks for a model's error to
// end its stream. It can crash Triton, so Berth gives that behaviour itself.
const errorsAsStatus = "triton_grpc_error"

// forwarded returns the caller's metadata that Triton is to get.
func (s *server) forwarded(ctx context.Context) metadata.MD {
	md, _ := metadata.FromIncomingContext(ctx)
	for key := range md {
		if ownKey(key) || key == errorsAsStatus || key == "authorization" && s.Guard.HasKeys() {
			delete(md, key)
		}
	}
	return md
}

// ownKey reports whether a key belongs to one connection.
func ownKey(key string) bool {
	return key == ":authority" || key == "content-type" || key == "user-agent" || key == "accept-encoding" ||
		strings.HasPrefix(key, "grpc-") && key != "grpc-trace-bin"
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

// repeat returns the client's call as one that can be made to any server at any time.
func repeat[Request, Reply any](ctx context.Context, s *server, req *Request,
	method func(inference.GRPCInferenceServiceClient, context.Context, *Request, ...grpc.CallOption) (*Reply, error),
) upstream.Op {
	md := s.forwarded(ctx)
	return func(ctx context.Context, to *upstream.Server) (any, error) {
		return method(to.Client, metadata.NewOutgoingContext(ctx, md), req)
	}
}
