package grpcapi

import (
	"context"
	"maps"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/berth-gateway/berth/proxy/internal/h2"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
)

func firstValue(ctx context.Context, key string) string { return h2.StreamOf(ctx).Field(key) }

// errorsAsStatus is the metadata with which a client asks for a model's error to
// end its stream. It can crash Triton, so Berth gives that behaviour itself.
const errorsAsStatus = "triton_grpc_error"

// forwarded returns the caller's metadata that Triton is to get.
func (s *server) forwarded(ctx context.Context) metadata.MD {
	md := maps.Clone(h2.StreamOf(ctx).Metadata())
	delete(md, errorsAsStatus)
	if s.Guard.HasKeys() {
		delete(md, "authorization")
	}
	return md
}

// Triton refuses calls at random once their metadata passes 8 KiB, of which gRPC itself takes a part.
const (
	maxMetadata = 7500
	entryCost   = 32 // what HTTP/2 counts for each entry, besides its key and value
)

func checkMetadata(md metadata.MD) error {
	size := 0
	for key, values := range md {
		for _, value := range values {
			size += entryCost + len(key) + len(value)
			if strings.ContainsFunc(key, notInKey) {
				return refusal.New(refusal.Invalid,
					"the metadata key '%.100s' has more than a-z, 0-9, '-', '_' and '.'; rename it", key)
			}
			if !strings.HasSuffix(key, "-bin") && strings.ContainsFunc(value, notInValue) {
				return refusal.New(refusal.Invalid,
					"the value of the metadata key '%.100s' is not printable ASCII; end the key in -bin", key)
			}
		}
	}
	if size > maxMetadata {
		return refusal.New(refusal.HeaderTooLarge,
			"the call's metadata has %d bytes, more than the %d that Triton takes; shorten it", size, maxMetadata)
	}
	return nil
}

func notInKey(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
}

func notInValue(r rune) bool { return r < ' ' || r > '~' }

func outgoing(ctx context.Context, md metadata.MD) context.Context {
	if len(md) == 0 {
		return ctx
	}
	return metadata.NewOutgoingContext(ctx, md)
}
