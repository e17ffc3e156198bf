package grpcapi

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/proxy/internal/h2"
	"github.com/berth-gateway/berth/proxy/internal/metrics"
	"github.com/berth-gateway/berth/proxy/internal/observe"
)

// incoming is a call as observe sees it.
type incoming struct{ ctx context.Context }

func (in incoming) Header(key string) string { return firstValue(in.ctx, strings.ToLower(key)) }

func (incoming) SetHeader(string, string) {}

func (in incoming) Peer() string { return h2.StreamOf(in.ctx).RemoteAddr().String() }

// SetHeader copies the metadata, which a shadow may share.
func (in *single) SetHeader(key, value string) {
	in.metadata = in.metadata.Copy()
	in.metadata.Set(key, value)
}

// Header gives a message's own id for that of the request, since the metadata is the whole stream's.
func (m *message) Header(key string) string {
	if key == observe.IDHeader && m.head.ID != "" {
		return m.head.ID
	}
	return m.incoming.Header(key)
}

// recorded gives each call its id, its line in the access log and its span. Inference keeps records of its own.
func (s *server) recorded(methods []grpc.StreamDesc) []grpc.StreamDesc {
	for i, m := range methods {
		if m.StreamName != "ModelInfer" && m.StreamName != "ModelStreamInfer" {
			methods[i].Handler = func(service any, stream grpc.ServerStream) error {
				return s.record(m, service, stream)
			}
		}
	}
	return methods
}

func (s *server) record(method grpc.StreamDesc, service any, stream grpc.ServerStream) error {
	if !s.Observer.On() {
		return method.Handler(service, stream)
	}
	name, in := method.StreamName, incoming{stream.Context()}
	outcome := metrics.Outcome{Protocol: metrics.GRPC, Started: time.Now()}
	var record *observe.Record
	if name == "ServerLive" || name == "ServerReady" {
		record = s.Observer.BeginRoutine(name, in)
	} else {
		record = s.Observer.Begin(name, in, outcome.Started)
	}
	if caller, err := s.check(in.ctx, inferrers); err == nil {
		outcome.Caller = caller.Name()
	}
	_ = stream.SetHeader(metadata.Pairs(observe.IDHeader, record.ID())) // it cannot fail
	err := method.Handler(service, stream)
	outcome.Code = metrics.Code(status.Code(err))
	record.Fail(err)
	record.End(&outcome)
	return err
}
