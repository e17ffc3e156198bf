package grpcapi

import (
	"context"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"
)

const watchEvery = 250 * time.Millisecond

// health is gRPC's own health service. As in Triton it reports readiness, whatever service is named.
type health struct {
	grpc_health_v1.UnimplementedHealthServer
	server *server
}

func (h health) status() grpc_health_v1.HealthCheckResponse_ServingStatus {
	if h.server.Ready() {
		return grpc_health_v1.HealthCheckResponse_SERVING
	}
	return grpc_health_v1.HealthCheckResponse_NOT_SERVING
}

func (h health) Check(
	context.Context, *grpc_health_v1.HealthCheckRequest,
) (*grpc_health_v1.HealthCheckResponse, error) {
	return &grpc_health_v1.HealthCheckResponse{Status: h.status()}, nil
}

func (h health) Watch(_ *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	for sent := grpc_health_v1.HealthCheckResponse_UNKNOWN; ; {
		stopping := h.server.Stopping.Err() != nil
		if now := h.status(); now != sent {
			if err := stream.Send(&grpc_health_v1.HealthCheckResponse{Status: now}); err != nil {
				return err
			}
			sent = now
		}
		if stopping {
			return nil
		}
		select {
		case <-stream.Context().Done():
			return stream.Context().Err()
		case <-h.server.Stopping.Done():
		case <-time.After(watchEvery):
		}
	}
}
