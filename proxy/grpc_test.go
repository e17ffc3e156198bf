package proxy_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

// Some of these calls have a connection each, and the rest share one. No caller can tell which.
func TestManyCallsTakeFewOfAServersConnections(t *testing.T) {
	const calls = 300
	all := make(chan struct{})
	triton := &fakeTriton{grpc: func(ctx context.Context, n int32, req *pb.ModelInferRequest) error {
		if n == calls {
			close(all)
		}
		<-all
		if err := grpc.SetHeader(ctx, metadata.MD{"echo": metadata.ValueFromIncomingContext(ctx, "echo")}); err != nil || req.GetId() == "" {
			return err
		}
		return status.Error(codes.InvalidArgument, req.GetId())
	}}
	f := start(t, triton)
	client, ctx := f.client(), metadata.AppendToOutgoingContext(t.Context(), "echo", "this")
	var callers sync.WaitGroup
	for i := range calls {
		callers.Go(func() {
			req, header := sized("m", 1), metadata.MD{}
			req.Id = []string{"", "wrong"}[i%2]
			reply, err := client.ModelInfer(ctx, req, grpc.Header(&header))
			if status.Convert(err).Message() != req.GetId() || err == nil && reply.GetModelName() != "m" {
				t.Errorf("call %d got %v and %v", i, reply, err)
			}
			if len(header["echo"]) != 1 || len(header["content-type"]) != 1 {
				t.Errorf("call %d got the header %v", i, header)
			}
		})
	}
	callers.Wait()
	connections := 0
	for range triton.conns.Range {
		connections++
	}
	if connections > 65 {
		t.Errorf("the server had %d connections", connections)
	}
}

func TestMetadataThatTritonWouldNotTakeIsRefused(t *testing.T) {
	f := start(t, new(fakeTriton))
	for want, header := range map[string]http.Header{"rename it": {"A!b": {"x"}}, "end the key in -bin": {"Name": {"Zoë"}}} {
		resp, err := f.postGRPC(pb.GRPCInferenceService_ModelInfer_FullMethodName, header, strings.NewReader("\x00\x00\x00\x00\x00"))
		must(t, err)
		resp.Body.Close()
		if got := resp.Header.Get("Grpc-Message"); !strings.Contains(got, want) {
			t.Errorf("%v got %q", header, got)
		}
	}
}
