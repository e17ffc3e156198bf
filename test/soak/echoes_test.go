//go:build linux && soak

package soak

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/berth-gateway/berth/test/rig"
	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

// echoes sends requests that all differ to the null server's models, and checks that each comes back.
type echoes struct {
	berth  *rig.Berth
	rpc    pb.GRPCInferenceServiceClient
	serial atomic.Int64
}

func newEchoes(t testing.TB, berth *rig.Berth) *echoes {
	conn, err := grpc.NewClient(berth.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	rig.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	return &echoes{berth: berth, rpc: pb.NewGRPCInferenceServiceClient(conn)}
}

func (e *echoes) id() string { return strconv.FormatInt(e.serial.Add(1), 10) }

func (e *echoes) overHTTP(ctx context.Context, model string) error {
	id := e.id()
	reply, err := e.berth.Do(ctx, http.MethodPost, "/v2/models/"+model+"/infer", id)
	if err == nil && (reply.Status != http.StatusOK || reply.Body != id) {
		return fmt.Errorf("request %s for %s got %w", id, model, reply)
	}
	return err
}

func (e *echoes) overGRPC(ctx context.Context, model string) error {
	request := &pb.ModelInferRequest{ModelName: model, Id: e.id()}
	response, err := e.rpc.ModelInfer(ctx, request)
	if err == nil && (response.Id != request.Id || response.ModelName != model) {
		return fmt.Errorf("%v got %v", request, response)
	}
	return err
}

// overStream sends count requests on a stream of their own, and leaves without closing it.
func (e *echoes) overStream(ctx context.Context, model string, count int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := e.rpc.ModelStreamInfer(ctx)
	for ; count > 0 && err == nil; count-- {
		request := &pb.ModelInferRequest{ModelName: model, Id: e.id()}
		_ = stream.Send(request) // Recv says why it broke
		var response *pb.ModelStreamInferResponse
		if response, err = stream.Recv(); err == nil && (response.ErrorMessage != "" || response.InferResponse.GetId() != request.Id) {
			return fmt.Errorf("%v got %v", request, response)
		}
	}
	return err
}

// spread calls do for each number below count, on so many goroutines.
func spread(t testing.TB, goroutines, count int, do func(ctx context.Context, i int) error) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	var next atomic.Int64
	for range goroutines {
		group.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < count && err == nil; i = int(next.Add(1)) - 1 {
				ctx, cancel := context.WithTimeout(ctx, rig.Patience)
				err = do(ctx, i)
				cancel()
			}
			return err
		})
	}
	rig.Check(t, group.Wait())
}

func modelName(i int) string { return fmt.Sprint("model", i) }

func newRepository(t testing.TB, models int) *rig.Repository {
	repo := rig.NewRepository(t)
	for i := range models {
		repo.Add(rig.Model{Name: modelName(i)})
	}
	return repo
}
