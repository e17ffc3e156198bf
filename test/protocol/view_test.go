//go:build linux

package protocol

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/test/rig"
	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

// Two attached Tritons can be asked directly for what Berth has done to each.
func TestManyServersLookLikeOne(t *testing.T) {
	t.Parallel()
	both := rig.Model{Name: "both"}
	repo := newRepository(t, both)
	var tritons []*rig.Triton
	config := "servers:\n"
	for i := range 2 {
		s := rig.StartTriton(t, rig.TritonOptions{Repository: repo.Dir, Explicit: true, FastLoads: true})
		tritons, config = append(tritons, s), config+fmt.Sprintf("- {name: s%d, http: %q, grpc: %q, memory: 4GiB}\n", i, s.HTTP, s.GRPC)
	}
	berth := rig.StartBerth(t, rig.BerthOptions{Repository: repo.Dir, Config: config})
	awaitServers(t, berth)
	client := grpcClient(t, berth.GRPC)
	berth.Load(both.Name, `{"replicas": 2}`)

	t.Run("statistics add up", func(t *testing.T) {
		for range 10 {
			berth.MustInfer(both)
		}
		rig.Eventually(t, "ten in all", func() bool { return strings.Contains(berth.Get("/v2/models/both/stats").Body, `"inference_count":10,`) })
		rig.WantReply(t, tritons[0].Get("/v2/models/both/stats"), 200, `"inference_count":5,`)
		reply, err := client.ModelStatistics(patient(t), new(pb.ModelStatisticsRequest))
		if rig.Check(t, err); reply.GetModelStats()[0].GetBatchStats()[0].GetComputeInfer().GetCount() != 10 {
			t.Errorf("over gRPC they are %v", reply.GetModelStats()[0])
		}
	})

	t.Run("settings and regions reach every server, later ones too", func(t *testing.T) {
		berth.PostJSON("/v2/logging", `{"log_format": "ISO8601"}`, nil)
		berth.PostJSON("/v2/models/both/trace/setting", `{"trace_rate": "77"}`, nil)
		_, err := client.SystemSharedMemoryRegister(patient(t), &pb.SystemSharedMemoryRegisterRequest{Name: "in", Key: sharedInt(t, 42), ByteSize: 8})
		rig.Check(t, err)

		tritons[1].Restart()
		for _, s := range tritons {
			rig.Eventually(t, "the model's settings", func() bool { return strings.Contains(s.Get("/v2/models/both/trace/setting").Body, `"77"`) })
			rig.WantReply(t, s.Get("/v2/logging"), 200, "ISO8601")
		}
		for range 4 {
			rig.WantReply(t, berth.Post("/v2/models/both/infer", `{"inputs": [{"name": "INPUT", "datatype": "INT64", "shape": [1],
				"parameters": {"shared_memory_region": "in", "shared_memory_byte_size": 8}}]}`), 200, fmt.Sprint(both.Want(42)))
		}

		register := fmt.Sprintf(`{"key": %q, "byte_size": 8}`, sharedInt(t, 0))
		tritons[1].PostJSON("/v2/systemsharedmemory/region/taken/register", register, nil)
		rig.WantReply(t, berth.Post("/v2/systemsharedmemory/region/taken/register", register), 400, "from server s1")
		rig.WantReply(t, tritons[0].Get("/v2/systemsharedmemory/region/taken/status"), 404, "")
		berth.PostJSON("/v2/systemsharedmemory/unregister", "", nil)
		rig.WantReply(t, tritons[1].Get("/v2/systemsharedmemory/status"), 200, "[]")
	})

	t.Run("a model unloaded behind Berth's back is loaded again", func(t *testing.T) {
		berth.PostJSON("/v2/models/script/infer", scriptJSON("say one"), nil)
		for _, s := range tritons {
			s.Unload("script")
		}
		rig.WantReply(t, berth.Post("/v2/models/script/infer", scriptJSON("say two")), 200, "two")
	})

	t.Run("reflection lists the services", func(t *testing.T) {
		s, err := reflection.NewServerReflectionClient(dial(t, berth.GRPC)).ServerReflectionInfo(patient(t))
		rig.Check(t, err)
		rig.Check(t, s.Send(&reflection.ServerReflectionRequest{MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{
			FileContainingSymbol: "inference.GRPCInferenceService",
		}}))
		if r, err := s.Recv(); len(r.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
			t.Errorf("got %v and %v", r, err)
		}
	})

	t.Run("events are flushed one by one", func(t *testing.T) { testEventsAreFlushedOneByOne(t, berth) })
}

// sharedInt returns the key of a shared memory object that holds n.
func sharedInt(t *testing.T, n uint64) string {
	key := fmt.Sprintf("/berth_protocol_%d_%d", os.Getpid(), n)
	rig.Check(t, os.WriteFile("/dev/shm"+key, binary.LittleEndian.AppendUint64(nil, n), 0o600))
	t.Cleanup(func() { os.Remove("/dev/shm" + key) })
	return key
}

func TestAModelSeenBeforeIsDescribedWithoutALoad(t *testing.T) {
	t.Parallel()
	m := rig.Model{Name: "m", Size: rig.GiB}
	slow := rig.Model{Name: "slow", Size: rig.GiB, LoadDelay: 2 * time.Second}
	repo := newRepository(t, m, slow)
	berth, gpus := startBerth(t, repo, "")
	client := grpcClient(t, berth.GRPC)

	t.Run("not even after a restart, until its files change", func(t *testing.T) {
		rig.WantReply(t, berth.Get("/v2/models/m/ready"), 200, "")
		rig.WantReply(t, berth.Post("/v2/repository/index", ""), 200, `{"name":"m","version":"1","state":"READY"}`)
		if len(gpus.Loads()) != 0 {
			t.Fatal("asking whether it is ready loaded it")
		}
		metadata, config := berth.Get("/v2/models/m").Body, berth.Get("/v2/models/m/config").Body
		berth.Evict(m.Name)
		berth.Restart()
		rig.WantReply(t, berth.Get("/v2/models/m"), 200, metadata)
		rig.WantReply(t, berth.Get("/v2/models/m/versions/1/config"), 200, config)
		if len(gpus.Loads()) != 1 {
			t.Fatalf("it has been loaded %d times", len(gpus.Loads()))
		}
		m.MaxBatch = 8
		repo.Add(m)
		rig.Eventually(t, "the new config", func() bool { return strings.Contains(berth.Get("/v2/models/m/config").Body, `"max_batch_size":8`) })
	})

	t.Run("a deadline that the load cannot meet is refused, and the load goes on", func(t *testing.T) {
		berth.MustInfer(slow)
		berth.Evict(slow.Name)
		_, err := berth.Send(t.Context(), rig.Request{Model: slow, Input: []int64{1}, Parameters: map[string]any{"timeout": 1_000_000}})
		if reply, _ := err.(*rig.Reply); reply == nil || reply.Status != 503 || reply.Header.Get("Retry-After") == "" || !strings.Contains(reply.Body, "load goes on") { //nolint:errorlint // the rig returns it bare
			t.Fatalf("got %v", err)
		}
		rig.Eventually(t, "the load", func() bool { return berth.Model(slow.Name).State == "ready" })
		berth.Evict(slow.Name)
		ctx, cancel := context.WithTimeout(t.Context(), 1200*time.Millisecond)
		defer cancel()
		if _, err := client.ModelInfer(ctx, rigRequest(slow.Name, 1, nil)); status.Code(err) != codes.Unavailable && ctx.Err() == nil {
			t.Fatalf("got %v", err)
		}
		if answer := berth.MustInfer(slow); answer.Header.Get("Berth-Device") != answer.GPU {
			t.Errorf("the headers are %v", answer.Header)
		}
	})

	t.Run("a CUDA region is refused with the reason", func(t *testing.T) {
		awaitServers(t, berth)
		rig.WantReply(t, berth.Post("/v2/cudasharedmemory/region/r/register", "{}"), 501, "sees only its own device")
	})
}

func testEventsAreFlushedOneByOne(t *testing.T, berth *rig.Berth) {
	const body = `{"N": 2, "PAUSE_MS": 600000}` // so the second never comes
	req, err := http.NewRequestWithContext(patient(t), http.MethodPost, berth.URL+"/v2/models/count/generate_stream", strings.NewReader(body))
	rig.Check(t, err)
	resp, err := http.DefaultClient.Do(req)
	rig.Check(t, err)
	line, err := bufio.NewReader(resp.Body).ReadString('\n')
	if rig.Check(t, err); !strings.HasPrefix(line, `data: {"I":0`) || berth.Model("count").InFlight != 1 {
		t.Errorf("got %q, with %d requests in flight", line, berth.Model("count").InFlight)
	}
	resp.Body.Close()
	rig.Eventually(t, "the lease to end with the client", func() bool { return berth.Model("count").InFlight == 0 })
}
