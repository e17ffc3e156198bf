//go:build linux

package protocol

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/berth-gateway/berth/test/rig"
	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

// newRepository returns one with the models of testdata, and those given.
func newRepository(t *testing.T, models ...rig.Model) *rig.Repository {
	repo := rig.NewRepository(t, models...)
	rig.Check(t, os.CopyFS(repo.Dir, os.DirFS("testdata/models")))
	return repo
}

// startBerth starts one on two GPUs, and so with two Tritons.
func startBerth(t *testing.T, repo *rig.Repository, config string) (*rig.Berth, *rig.GPUs) {
	gpus := rig.NewGPUs(t, rig.GPU{Total: 16 * rig.GiB}, rig.GPU{Total: 16 * rig.GiB})
	berth := rig.StartBerth(t, rig.BerthOptions{Repository: repo.Dir, GPUs: gpus, FastLoads: true, Config: config})
	awaitServers(t, berth)
	return berth, gpus
}

func awaitServers(t *testing.T, berth *rig.Berth) {
	rig.Eventually(t, "every server to be healthy", func() bool {
		return strings.Count(berth.Get("/admin/v1/devices").Body, `"health":"healthy"`) == len(berth.Devices())
	})
}

func dial(t *testing.T, addr string) *grpc.ClientConn {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	rig.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func grpcClient(t *testing.T, addr string) pb.GRPCInferenceServiceClient {
	return pb.NewGRPCInferenceServiceClient(dial(t, addr))
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return ctx
}

// rigRequest is a request for a rig.Model. Its parameters are bools, ints and strings.
func rigRequest(model string, input int64, parameters map[string]any) *pb.ModelInferRequest {
	req := &pb.ModelInferRequest{ModelName: model, Parameters: map[string]*pb.InferParameter{}, Inputs: []*pb.ModelInferRequest_InferInputTensor{
		{Name: "INPUT", Datatype: "INT64", Shape: []int64{1}, Contents: &pb.InferTensorContents{Int64Contents: []int64{input}}},
	}, Outputs: []*pb.ModelInferRequest_InferRequestedOutputTensor{{Name: "OUTPUT"}}}
	for key, value := range parameters {
		p := new(pb.InferParameter)
		switch value := value.(type) {
		case bool:
			p.ParameterChoice = &pb.InferParameter_BoolParam{BoolParam: value}
		case int:
			p.ParameterChoice = &pb.InferParameter_Int64Param{Int64Param: int64(value)}
		case string:
			p.ParameterChoice = &pb.InferParameter_StringParam{StringParam: value}
		}
		req.Parameters[key] = p
	}
	return req
}

// scriptRequest and scriptJSON tell the model "script" what to do.
func scriptRequest(order string) *pb.ModelInferRequest {
	return &pb.ModelInferRequest{ModelName: "script", Inputs: []*pb.ModelInferRequest_InferInputTensor{
		{Name: "DO", Datatype: "BYTES", Shape: []int64{1}, Contents: &pb.InferTensorContents{BytesContents: [][]byte{[]byte(order)}}},
	}}
}

func scriptJSON(order string) string {
	return fmt.Sprintf(`{"inputs":[{"name":"DO","datatype":"BYTES","shape":[1],"data":[%q]}]}`, order)
}

func awaitFile(t *testing.T, path string) {
	t.Helper()
	rig.Eventually(t, filepath.Base(path), func() bool { _, err := os.Stat(path); return err == nil })
}
