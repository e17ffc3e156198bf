package grpcapi

import (
	"context"
	"net/http"

	"google.golang.org/grpc/metadata"

	"github.com/berth-gateway/berth/proxy/internal/auth"
)

// access is who may make a call.
type access int

const (
	anyone access = iota
	inferrers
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
	case who == inferrers && s.Guard.HasKeys():
		return s.Guard.Identify(firstValue(ctx, "authorization"))
	}
	return auth.Caller{}, nil
}
