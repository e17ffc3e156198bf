package tritonclient_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/berth-gateway/berth/tritonclient"
	"github.com/berth-gateway/berth/tritonclient/inference"
)

type newerTriton struct {
	inference.UnimplementedGRPCInferenceServiceServer
	cuda *inference.CudaSharedMemoryRegisterRequest
}

func (*newerTriton) ModelReady(context.Context, *inference.ModelReadyRequest) (*inference.ModelReadyResponse, error) {
	return nil, status.Error(codes.NotFound, "Request for unknown model: 'm' is not found")
}

func (s *newerTriton) CudaSharedMemoryRegister(_ context.Context, r *inference.CudaSharedMemoryRegisterRequest) (*inference.CudaSharedMemoryRegisterResponse, error) {
	s.cuda = r
	return &inference.CudaSharedMemoryRegisterResponse{}, nil
}

func (s *newerTriton) CudaSharedMemoryStatus(context.Context, *inference.CudaSharedMemoryStatusRequest) (*inference.CudaSharedMemoryStatusResponse, error) {
	return &inference.CudaSharedMemoryStatusResponse{Regions: map[string]*inference.CudaSharedMemoryStatusResponse_RegionStatus{
		s.cuda.Name: {Name: s.cuda.Name, DeviceId: uint64(s.cuda.DeviceId), ByteSize: s.cuda.ByteSize},
	}}, nil
}

func (*newerTriton) ModelConfig(context.Context, *inference.ModelConfigRequest) (*inference.ModelConfigResponse, error) {
	group := &inference.ModelInstanceGroup{Count: 1}
	group.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	return &inference.ModelConfigResponse{Config: &inference.ModelConfig{InstanceGroup: []*inference.ModelInstanceGroup{group}}}, nil
}

// ModelInfer refuses as a gateway may: after its headers, and with nothing in the trailer.
func (*newerTriton) ModelInfer(ctx context.Context, _ *inference.ModelInferRequest) (*inference.ModelInferResponse, error) {
	_ = grpc.SendHeader(ctx, metadata.Pairs("device", "0"))
	return nil, status.Error(codes.Unavailable, "Exceeds maximum queue size")
}

func newerOverGRPC(t *testing.T) http.HandlerFunc {
	rpc := grpc.NewServer()
	t.Cleanup(rpc.Stop)
	inference.RegisterGRPCInferenceServiceServer(rpc, new(newerTriton))
	return rpc.ServeHTTP
}

// The Triton that the contract suite runs is older, and has no GPU.
func TestNewerTritonWithAGPU(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/inference.GRPCInferenceService/", newerOverGRPC(t))
	mux.HandleFunc("GET /v2/models/m/ready", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":"Request for unknown model: 'm' is not found"}`, http.StatusNotFound)
	})
	mux.HandleFunc("POST /v2/cudasharedmemory/region/r/register", func(_ http.ResponseWriter, r *http.Request) {
		want := `{"byte_size":8,"device_id":1,"raw_handle":{"b64":"` + strings.Repeat("A", 86) + `=="}}`
		if got := string(must(io.ReadAll(r.Body))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
	mux.HandleFunc("GET /v2/cudasharedmemory/status", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `[{"name":"r","device_id":1,"byte_size":8}]`)
	})
	onBoth(t, func(t *testing.T, newClient constructor) {
		c := newClient.open(t, serve(t, mux.ServeHTTP))
		if ready, err := c.IsModelReady(t.Context(), "m", ""); ready || err != nil {
			t.Errorf("an unknown model gave %v, %v", ready, err)
		}
		if err := c.RegisterCUDASharedMemory(t.Context(), tritonclient.CUDARegion{Name: "r", Handle: make([]byte, 64), Device: 1, Size: 8}); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff([]tritonclient.CUDARegion{{Name: "r", Device: 1, Size: 8}}, must(c.GetCUDASharedMemoryStatus(t.Context(), ""))); diff != "" {
			t.Error(diff)
		}
	})
}

func TestConfigOverGRPCOwnsUpToNewerFields(t *testing.T) {
	c := constructor(tritonclient.NewGRPC).open(t, serve(t, newerOverGRPC(t)))
	unknown := must(c.GetModelConfig(t.Context(), "m", "")).Unknown()
	if len(unknown) != 1 || !strings.HasPrefix(unknown[0].Error(), "(inference.ModelConfig).instance_group[0] has a newer field") {
		t.Errorf("got %v", unknown)
	}
}

func TestRefusalAfterHeadersIsAnAnswer(t *testing.T) {
	c := constructor(tritonclient.NewGRPC).open(t, serve(t, newerOverGRPC(t)))
	wantKinds(t, errOf(c.Infer(t.Context(), request(1))), tritonclient.ErrQueueFull)
}
