package proxy_test

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/proto"

	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

// firstReply calls a method, and sends req unless it is nil.
func (f *front) firstReply(ctx context.Context, method string, req, reply proto.Message) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stream, err := f.dial().NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	must(f.t, err)
	if req != nil {
		_ = stream.SendMsg(req) // RecvMsg tells of a failure
	}
	return stream.RecvMsg(reply)
}

func TestHealthNeedsNoKeyAndReadsNoRequest(t *testing.T) {
	f := start(t, new(fakeTriton), withKeys, func(s *setup) { s.Limits.Body = 1 << 20 })
	serving := &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}
	for method, want := range map[string]proto.Message{
		pb.GRPCInferenceService_ServerLive_FullMethodName:  &pb.ServerLiveResponse{Live: true},
		pb.GRPCInferenceService_ServerReady_FullMethodName: &pb.ServerReadyResponse{Ready: true},
		health.Health_Check_FullMethodName:                 serving,
		health.Health_Watch_FullMethodName:                 serving,
	} {
		// Reading would refuse the first for its size, and wait for the second.
		for _, req := range []proto.Message{sized("m", 2<<20), nil} {
			got := want.ProtoReflect().New().Interface()
			if err := f.firstReply(t.Context(), method, req, got); err != nil || !proto.Equal(got, want) {
				t.Fatalf("%s gave %v and %v", method, got, err)
			}
		}
	}
}

func TestReflectionNeedsAKeyBeforeItReads(t *testing.T) {
	f := start(t, new(fakeTriton), withKeys)
	list := &reflection.ServerReflectionRequest{MessageRequest: new(reflection.ServerReflectionRequest_ListServices)}
	for _, version := range []string{"v1", "v1alpha"} {
		method, reply := "/grpc.reflection."+version+".ServerReflection/ServerReflectionInfo", new(reflection.ServerReflectionResponse)
		wantCode(t, f.firstReply(t.Context(), method, nil, reply), codes.Unauthenticated, "needs a key")
		must(t, f.firstReply(as(t, "secret-guest"), method, list, reply))
		if services := reply.GetListServicesResponse().GetService(); len(services) != 4 {
			t.Errorf("%s lists %v, want inference, health and two of reflection", version, services)
		}
	}
}
