package grpcapi

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

// The calls here need no key. So none reads its request, which has nothing that
// they need: gRPC would take in all of it, up to the size allowed for inference.

const watchEvery = 250 * time.Millisecond

func (s *server) live(_ any, stream grpc.ServerStream) error {
	return stream.SendMsg(&pb.ServerLiveResponse{Live: true})
}

func (s *server) ready(_ any, stream grpc.ServerStream) error {
	return stream.SendMsg(&pb.ServerReadyResponse{Ready: s.Ready()})
}

// healthService is gRPC's own. As in Triton it reports readiness, whatever service is named.
func (s *server) healthService() *grpc.ServiceDesc {
	service := grpc_health_v1.Health_ServiceDesc
	service.Methods, service.Streams = nil, []grpc.StreamDesc{
		{StreamName: "Check", Handler: s.checkHealth},
		{StreamName: "Watch", Handler: s.watchHealth, ServerStreams: true},
	}
	return &service
}

func (s *server) health() grpc_health_v1.HealthCheckResponse_ServingStatus {
	if s.Ready() {
		return grpc_health_v1.HealthCheckResponse_SERVING
	}
	return grpc_health_v1.HealthCheckResponse_NOT_SERVING
}

func (s *server) checkHealth(_ any, stream grpc.ServerStream) error {
	return stream.SendMsg(&grpc_health_v1.HealthCheckResponse{Status: s.health()})
}

func (s *server) watchHealth(_ any, stream grpc.ServerStream) error {
	for sent := grpc_health_v1.HealthCheckResponse_UNKNOWN; ; {
		stopping := s.Stopping.Err() != nil
		if now := s.health(); now != sent {
			if err := stream.SendMsg(&grpc_health_v1.HealthCheckResponse{Status: now}); err != nil {
				return err
			}
			sent = now
		}
		if stopping {
			return nil
		}
		select {
		case <-stream.Context().Done():
			return nil
		case <-s.Stopping.Done():
		case <-time.After(watchEvery):
		}
	}
}
