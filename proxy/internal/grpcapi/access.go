package grpcapi

import (
	"context"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/berth-gateway/berth/proxy/internal/auth"
)

// access is who may make a call.
type access int

const (
	inferrers access = iota
	admins
)

// check admits the caller, or says why not.
func (s *server) check(ctx context.Context, who access) (auth.Caller, error) {
	switch {
	case who == admins:
		from := auth.Source{Addr: incoming{ctx}.Peer(), Header: http.Header{}}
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

// guardReflection keeps reflection, which has to read its requests, to those who may infer.
func (s *server) guardReflection(service any, stream grpc.ServerStream, call *grpc.StreamServerInfo, serve grpc.StreamHandler) error {
	if strings.HasPrefix(call.FullMethod, "/grpc.reflection.") {
		if _, err := s.check(stream.Context(), inferrers); err != nil {
			return failure(stream, err)
		}
	}
	return serve(service, stream)
}
