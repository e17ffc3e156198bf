package proxy_test

import (
	"testing"

	health "google.golang.org/grpc/health/grpc_health_v1"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
)

func TestGRPCsOwnServicesNeedNoKey(t *testing.T) {
	conn := start(t, new(fakeTriton), withKeys).dial()
	check, err := health.NewHealthClient(conn).Check(t.Context(), new(health.HealthCheckRequest))
	if err != nil || check.Status != health.HealthCheckResponse_SERVING {
		t.Errorf("health gave %v and %v", check, err)
	}

	stream, err := reflection.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	must(t, err)
	must(t, stream.Send(&reflection.ServerReflectionRequest{MessageRequest: new(reflection.ServerReflectionRequest_ListServices)}))
	reply, err := stream.Recv()
	must(t, err)
	if services := reply.GetListServicesResponse().GetService(); len(services) != 4 {
		t.Errorf("reflection lists %v, want inference, health and two of its own", services)
	}
}
