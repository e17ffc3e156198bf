//go:build linux

package client_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/testing/protocmp"

	"github.com/berth-gateway/berth/test/rig"
	tc "github.com/berth-gateway/berth/tritonclient"
	"github.com/berth-gateway/berth/tritonclient/inference"
)

func health(t *testing.T, s *suite) {
	got(s.IsServerLive(t.Context())).equals(t, true)
	got(s.IsServerReady(t.Context())).equals(t, true)
	got(s.IsModelReady(t.Context(), "echo", "")).equals(t, true)
	got(s.IsModelReady(t.Context(), "echo", "1")).equals(t, true)
	got(s.IsModelReady(t.Context(), "echo", "2")).equals(t, false)
	got(s.IsModelReady(t.Context(), "absent", "")).equals(t, false)
}

func metadata(t *testing.T, s *suite) {
	server := got(s.GetServerMetadata(t.Context())).must(t)
	if server.Name != "triton" || !strings.HasPrefix(server.Version, "2.") || !slices.Contains(server.Extensions, "binary_tensor_data") {
		t.Errorf("got %+v", server)
	}
	got(s.GetModelMetadata(t.Context(), "spy", "1")).equals(t, &tc.ModelMetadata{
		Name: "spy", Versions: []string{"1"}, Platform: "python",
		Inputs:  []tc.TensorMetadata{{Name: "INPUT", Datatype: tc.TypeInt64, Shape: []int64{-1}}},
		Outputs: []tc.TensorMetadata{{Name: "SEEN", Datatype: tc.TypeBytes, Shape: []int64{1}}},
	})
}

func statistics(t *testing.T, s *suite) {
	m := s.load(t, rig.Model{Name: "counted"})
	of := func() tc.ModelStatistics { return got(s.GetInferenceStatistics(t.Context(), m.Name, "1")).must(t)[0] }
	equal(t, time.Time{}, of().LastInference)
	before := time.Now().Add(-time.Second)
	s.infer(t, numbers(t, m.Name, 1))
	rig.Eventually(t, "the counts", func() bool { return of().Success.Count == 1 && of().Executions == 1 })
	if stats := of(); stats.Name != m.Name || stats.Inferences != 1 || stats.ComputeInfer.Total <= 0 || stats.Fail.Count != 0 ||
		stats.LastInference.Before(before) || stats.LastInference.After(time.Now()) || len(stats.Batches) != 1 || stats.Batches[0].Size != 1 {
		t.Errorf("got %+v", stats)
	}
	if all := got(s.GetInferenceStatistics(t.Context(), "", "")).must(t); len(all) < 4 {
		t.Errorf("got only %+v", all)
	}
}

func traceSettings(t *testing.T, s *suite) {
	ctx := t.Context()
	want := got(s.GetTraceSettings(ctx, "")).must(t)
	equal(t, []string{"OFF"}, want["trace_level"])
	want["trace_rate"] = []string{"77"}
	got(s.UpdateTraceSettings(ctx, "", tc.TraceSettings{"trace_rate": {"77"}})).equals(t, want)

	got(s.UpdateTraceSettings(ctx, "spy", tc.TraceSettings{"trace_level": {"TIMESTAMPS", "TENSORS"}, "trace_rate": {"5"}})).must(t)
	own := got(s.GetTraceSettings(ctx, "spy")).must(t)
	equal(t, []string{"TIMESTAMPS", "TENSORS", "5"}, append(own["trace_level"], own["trace_rate"]...))
	got(s.UpdateTraceSettings(ctx, "spy", tc.TraceSettings{"trace_level": nil, "trace_rate": {}})).equals(t, want)
	fails(t, got(s.UpdateTraceSettings(ctx, "", tc.TraceSettings{"trace_rate": {"often"}})).err, tc.ErrBadInput, "often")
}

func logSettings(t *testing.T, s *suite) {
	before := tc.LogSettings{"log_info": true, "log_verbose_level": int64(0), "log_format": "default"}
	changes := tc.LogSettings{"log_info": false, "log_verbose_level": 1, "log_format": "ISO8601"}
	got(s.UpdateLogSettings(t.Context(), changes)).must(t)
	got(s.GetLogSettings(t.Context())).equals(t, tc.LogSettings{
		"log_info": false, "log_warning": true, "log_error": true, "log_verbose_level": int64(1), "log_format": "ISO8601", "log_file": "",
	})
	equal[any](t, int64(0), got(s.UpdateLogSettings(t.Context(), before)).must(t)["log_verbose_level"])
}

func (s *suite) entry(t *testing.T, name string, opts ...tc.IndexOption) tc.RepositoryModel {
	for _, m := range got(s.GetModelRepositoryIndex(t.Context(), opts...)).must(t) {
		if m.Name == name {
			return m
		}
	}
	return tc.RepositoryModel{}
}

func loadAndUnload(t *testing.T, s *suite) {
	// An ensemble, since the Python backend passes a model's name through a shell.
	m := s.repo.Add(rig.Ensemble("Res+Net-50.v2(é)", s.load(t, rig.Model{Name: "backbone"})))
	equal(t, tc.RepositoryModel{Name: m.Name}, s.entry(t, m.Name))
	equal(t, tc.RepositoryModel{}, s.entry(t, m.Name, tc.WithReadyOnly()))
	rig.Check(t, s.LoadModel(t.Context(), m.Name))
	equal(t, tc.RepositoryModel{Name: m.Name, Version: "1", State: tc.StateReady}, s.entry(t, m.Name, tc.WithReadyOnly()))
	got(tc.OutputValues[int64](s.infer(t, numbers(t, m.Name, 4)), "OUTPUT")).equals(t, m.Want(4))

	rig.Check(t, s.UnloadModel(t.Context(), m.Name))
	rig.Eventually(t, "the unload", func() bool { return s.entry(t, m.Name).State == tc.StateUnavailable })
	equal(t, "unloaded", s.entry(t, m.Name).Reason)
	fails(t, got(s.Infer(t.Context(), numbers(t, m.Name, 4))).err, tc.ErrNotLoaded, "has no available versions")
}

func unloadDependents(t *testing.T, s *suite) {
	part := s.repo.Add(rig.Model{Name: "part", Config: "instance_group { kind: KIND_CPU }"})
	whole := s.repo.Add(rig.Ensemble("whole", part))
	for _, opts := range [][]tc.UnloadOption{nil, {tc.WithDependents()}} {
		rig.Check(t, s.LoadModel(t.Context(), whole.Name))
		rig.Check(t, s.UnloadModel(t.Context(), whole.Name, opts...))
		got(s.IsModelReady(t.Context(), part.Name, "")).equals(t, opts == nil)
	}
}

func gpuConfig(t *testing.T, s *suite) {
	ctx := t.Context()
	m := s.repo.Add(rig.Model{Name: "placed", MaxBatch: 4, Config: `
		instance_group { kind: KIND_GPU gpus: [0, 1] rate_limiter { priority: 3 } }
		dynamic_batching { max_queue_delay_microseconds: 100 priority_levels: 2 default_priority_level: 1
			priority_queue_policy { key: 2 value { max_queue_size: 9 } } }
		parameters { key: "k" value { string_value: "<v>" } }`})
	config := got(tc.ReadModelConfig(s.repo.Dir + "/placed/config.pbtxt")).must(t)
	group := config.InstanceGroups()[0]
	group.GPUs = []int32{1}
	rig.Check(t, s.LoadModel(ctx, m.Name, tc.WithConfig(config.WithInstanceGroups(group))))

	served := got(s.GetModelConfig(ctx, m.Name, "")).must(t)
	equal(t, []*inference.ModelInstanceGroup{{
		Name: "placed_0", Kind: inference.ModelInstanceGroup_KIND_GPU, Count: 1, Gpus: []int32{1},
		RateLimiter: &inference.ModelRateLimiter{Priority: 3},
	}}, served.Proto().InstanceGroup, protocmp.Transform())
	equal(t, config.Proto().Parameters, served.Proto().Parameters, protocmp.Transform())
	equal(t, 9, served.Proto().GetDynamicBatching().PriorityQueuePolicy[2].MaxQueueSize)
	equal(t, 0, len(served.Unknown()))

	// What one transport reads, the other reads too, and either can load.
	other := connect(t, !s.grpc, s.triton.HTTP, s.triton.GRPC)
	rig.Check(t, other.LoadModel(ctx, m.Name, tc.WithConfig(served)))
	equal(t, served.Proto(), got(other.GetModelConfig(ctx, m.Name, "1")).must(t).Proto(), protocmp.Transform())

	// A field that we do not know reaches Triton, which knows it no better.
	var novel tc.ModelConfig
	rig.Check(t, json.Unmarshal([]byte(`{"backend": "python", "novel_field": 1}`), &novel))
	fails(t, s.LoadModel(ctx, m.Name, tc.WithConfig(&novel)), nil, "failed to poll")
	equal(t, true, strings.Contains(s.triton.Log(), "novel_field"))
}

// The parser takes and refuses the same oddities as Triton's.
func configSyntax(t *testing.T, s *suite) {
	part := s.load(t, rig.Model{Name: "step"})
	for extra, valid := range map[string]bool{"max_batch_size: 0": true, "version_policy { specific { versions [1] } }": false} {
		m := rig.Ensemble("odd", part)
		m.Config = extra
		s.repo.Add(m)
		equal(t, valid, s.LoadModel(t.Context(), m.Name) == nil)
		equal(t, valid, got(tc.ReadModelConfig(s.repo.Dir+"/odd/config.pbtxt")).err == nil)
	}
}

func uploadFiles(t *testing.T, s *suite) {
	rig.Check(t, s.LoadModel(t.Context(), "uploaded",
		tc.WithConfig(got(tc.ReadModelConfig("testdata/models/echo/config.pbtxt")).must(t)),
		tc.WithFile("1/model.py", got(os.ReadFile("testdata/models/echo/1/model.py")).must(t)),
		tc.WithFile("1/empty", nil),
		tc.WithFile("labels.txt", []byte("\xff\xfe\n")),
	))
	req := echo(row[float32](t, 1))
	req.Model, req.Outputs[0].Classes = "uploaded", 1
	got(s.infer(t, req).Outputs[0].Classes()).equals(t, []tc.Class{{Score: 1, Label: "\xff\xfe"}})
}
