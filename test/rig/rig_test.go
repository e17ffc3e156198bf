//go:build linux

package rig_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-gateway/berth/test/rig"
)

func onGPU(ordinal int) string {
	return fmt.Sprintf("instance_group { kind: KIND_GPU gpus: %d }", ordinal)
}

func TestMemoryRunsOutAndComesBack(t *testing.T) {
	t.Parallel()
	gpus := rig.NewGPUs(t, rig.GPU{Total: 80 * rig.GiB, Other: 10 * rig.GiB})
	repo := rig.NewRepository(t)
	first := repo.Add(rig.Model{Name: "first", Size: 40 * rig.GiB, Leak: rig.GiB, Grow: rig.GiB, GrowLimit: 2 * rig.GiB})
	second := repo.Add(rig.Model{Name: "second", Size: rig.MiB, Claim: 40 * rig.GiB})
	triton := rig.StartTriton(t, rig.TritonOptions{Repository: repo.Dir, GPUs: gpus, Explicit: true, FastLoads: true})

	triton.Load(first.Name)
	for range 3 {
		triton.MustInfer(first)
	}
	if used := gpus.Used(0); used != 42*rig.GiB {
		t.Errorf("after growing, %d MiB are used, want 42 GiB", used/rig.MiB)
	}
	reply := triton.Post("/v2/repository/models/second/load", "")
	if !strings.Contains(reply.Body, "CUDA out of memory") || len(gpus.Refusals()) != 1 {
		t.Errorf("a load with no room gave %v, with refusals %v", reply, gpus.Refusals())
	}

	triton.Unload(first.Name)
	rig.Eventually(t, "all but the leak to come back", func() bool { return gpus.Used(0) == rig.GiB })
	if leak := gpus.Claims()[0]; leak.PID != triton.PID() {
		t.Errorf("the leak is %+v, want it held by Triton, %d", leak, triton.PID())
	}
	triton.Load(second.Name)
	triton.MustInfer(second)

	triton.Restart()
	if claims, loads := gpus.Claims(), gpus.Loads(); len(claims) != 0 || len(loads) != 2 {
		t.Errorf("after a restart the claims are %v and the past loads %v, want none and two", claims, loads)
	}
}

func TestTritonPlacesInstancesOnVisibleGPUs(t *testing.T) {
	t.Parallel()
	gpus := rig.NewGPUs(t, slices.Repeat([]rig.GPU{{Total: rig.GiB}}, 3)...)
	repo := rig.NewRepository(t,
		rig.Model{Name: "everywhere"},
		rig.Model{Name: "deaf", IgnoreDevice: true, Config: onGPU(1)},
		rig.Model{Name: "beyond", Config: onGPU(2)})
	placed := repo.Add(rig.Model{Name: "placed", Config: onGPU(1)})
	triton := rig.StartTriton(t, rig.TritonOptions{
		Repository: repo.Dir, GPUs: gpus, Explicit: true, FastLoads: true,
		Env: []string{"CUDA_VISIBLE_DEVICES=" + gpus.UUID(2) + ",0"},
	})

	for model, want := range map[string][]int{"everywhere": {0, 2}, "placed": {0}, "deaf": {2}} {
		if triton.Load(model); !slices.Equal(gpus.Holding(model), want) {
			t.Errorf("%s is on GPUs %v, want %v", model, gpus.Holding(model), want)
		}
	}
	if answer := triton.MustInfer(placed); answer.GPU != gpus.UUID(0) || answer.PID == 0 {
		t.Errorf("answered by %+v, want GPU %s", answer, gpus.UUID(0))
	}
	if reply := triton.Post("/v2/repository/models/beyond/load", ""); !strings.Contains(reply.Body, "unsupported gpu id 2") {
		t.Errorf("a load on a GPU that is not visible gave %v", reply)
	}
}

func TestKindsOfModel(t *testing.T) {
	t.Parallel()
	repo := rig.NewRepository(t, rig.Model{Name: "stream", Stream: 3})
	plain := repo.Add(rig.Model{Name: "plain", Versions: []int{1, 7}, Config: "version_policy { all {} }"})
	chain := repo.Add(rig.Ensemble("chain", plain, plain))
	counter := repo.Add(rig.Model{Name: "counter", Sequence: time.Minute, MaxBatch: 4})
	triton := rig.StartTriton(t, rig.TritonOptions{Repository: repo.Dir, FastLoads: true})

	triton.MustInfer(chain, 5, -6)
	for _, step := range []struct {
		request rig.Request
		want    []int64
	}{
		{rig.Request{Model: plain, Version: 1, Input: []int64{4}}, plain.WantOf(1, 4)},
		{rig.Request{Model: counter, Input: []int64{4}, Parameters: map[string]any{"sequence_id": 9, "sequence_start": true}}, counter.Want(4)},
		{rig.Request{Model: counter, Input: []int64{5}, Parameters: map[string]any{"sequence_id": 9, "sequence_end": true}}, counter.Want(9)},
	} {
		if answer, err := triton.Send(t.Context(), step.request); err != nil || !slices.Equal(answer.Output, step.want) {
			t.Errorf("%s gave %v, %v; want %v", step.request.JSON(), answer.Output, err, step.want)
		}
	}
	if reply := triton.Post("/v2/models/stream/generate_stream", `{"INPUT": 1}`); strings.Count(reply.Body, `"OUTPUT"`) != 3 {
		t.Errorf("the stream gave %v, want three events", reply)
	}
	plain.Revision++
	if _, err := triton.Infer(plain); err == nil {
		t.Error("an answer from another revision passed for right")
	}
}

func TestNvidiaSMI(t *testing.T) {
	t.Parallel()
	gpus := rig.NewGPUs(t, rig.GPU{Total: 8 * rig.GiB})
	repo := rig.NewRepository(t, rig.Model{Name: "m", Size: 2 * rig.GiB})
	rig.StartTriton(t, rig.TritonOptions{Repository: repo.Dir, GPUs: gpus, FastLoads: true})
	gpus.SetOther(0, rig.GiB)
	fill := strings.NewReplacer("UUID0", gpus.UUID(0), "WORKER", fmt.Sprint(gpus.Claims()[0].PID))

	const apps = "--query-compute-apps=gpu_uuid,pid,used_memory --format=csv"
	for _, c := range []struct {
		mode       rig.SMIMode
		args, want string
		status     int
	}{
		{rig.SMIWorks, "-L", "GPU 0: NVIDIA Rig GPU (UUID: UUID0)\n", 0},
		{rig.SMIWorks, "--query-gpu=index,uuid,memory.free --format=csv", "index, uuid, memory.free [MiB]\n0, UUID0, 5120 MiB\n", 0},
		{rig.SMIWorks, "--format=csv,noheader,nounits --query-gpu=memory.total,memory.used", "8192, 3072\n", 0},
		{rig.SMIWorks, "--query-gpu=colour --format=csv", "Field \"colour\" is not a valid field to query.\n\n", 2},
		{rig.SMIWorks, apps, "gpu_uuid, pid, used_gpu_memory [MiB]\nUUID0, WORKER, 2048 MiB\nUUID0, 4194305, 1024 MiB\n", 0},
		{rig.SMINoProcessMemory, apps + ",noheader", "UUID0, WORKER, [N/A]\nUUID0, 4194305, [N/A]\n", 0},
		{rig.SMINoProcesses, apps + ",noheader", "", 0},
		{rig.SMIFails, "-L", "Failed to initialize NVML: Unknown Error\n", 255},
	} {
		gpus.SetSMI(c.mode)
		cmd := exec.Command(gpus.SMI(), strings.Fields(c.args)...)
		output, _ := cmd.Output()
		if diff := cmp.Diff(fill.Replace(c.want), string(output)); diff != "" || cmd.ProcessState.ExitCode() != c.status {
			t.Errorf("%s, %s: %v, want %d (-want +got):\n%s", c.mode, c.args, cmd.ProcessState, c.status, diff)
		}
	}

	gpus.SetSMI(rig.SMIHangs)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := exec.CommandContext(ctx, gpus.SMI(), "-L").Run(); !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Errorf("told to hang, it ended with %v", err)
	}
}

func TestNVIDIAsClientReachesTriton(t *testing.T) {
	t.Parallel()
	triton := rig.StartTriton(t, rig.TritonOptions{Repository: t.TempDir()})
	const script = "import sys, tritonclient.grpc as g; print(g.InferenceServerClient(sys.argv[1]).is_server_live())"
	if output, err := exec.Command(rig.Python(t), "-c", script, triton.GRPC).CombinedOutput(); string(output) != "True\n" {
		t.Errorf("the client said %q, %v", output, err)
	}
}
