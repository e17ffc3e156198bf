//go:build linux

package ops

import (
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/berth-gateway/berth/test/rig"
	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

// logged waits for the log's line about a request.
func logged(t *testing.T, berth *rig.Berth, id string) (entry map[string]any) {
	t.Helper()
	rig.Eventually(t, "the log's line for request "+id, func() bool {
		for line := range strings.Lines(berth.Log()) {
			if entry = nil; json.Unmarshal([]byte(line), &entry) == nil && entry["request_id"] == id {
				return true
			}
		}
		return false
	})
	return entry
}

func post(t *testing.T, url, body string, header http.Header) (id, answer string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	rig.Check(t, err)
	req.Header = header
	resp, err := http.DefaultClient.Do(req)
	rig.Check(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	rig.Check(t, err)
	return resp.Header.Get("X-Request-Id"), string(text)
}

const (
	traceID     = "4bf92f3577b34da6a3ce929d0e0e4736"
	parentID    = "00f067aa0ba902b7"
	traceparent = "00-" + traceID + "-" + parentID + "-01"
)

// addSpy adds a model that fails with the headers that Triton was sent.
func addSpy(repo *rig.Repository) {
	repo.Write("spy/config.pbtxt", `backend: "python"
input {name: "INPUT" data_type: TYPE_INT64 dims: -1 optional: true}
output {name: "OUTPUT" data_type: TYPE_INT64 dims: -1}
instance_group {kind: KIND_CPU}`)
	repo.Write("spy/1/model.py", `import triton_python_backend_utils as pb
class TritonPythonModel:
    def execute(self, requests):
        return [pb.InferenceResponse(error=pb.TritonError(r.parameters())) for r in requests]
`)
}

func TestTracesAndTheAccessLog(t *testing.T) {
	t.Parallel()
	spans := new(collector)
	web := httptest.NewServer(spans)
	t.Cleanup(web.Close)
	first, second := rig.Model{Name: "first", Size: 5 * rig.GiB}, rig.Model{Name: "second", Size: 5 * rig.GiB, LoadDelay: 200 * time.Millisecond}
	repo := rig.NewRepository(t, first, second, rig.Model{Name: "broken", Fault: rig.ThrowAtLoad})
	addSpy(repo)
	berth := rig.StartBerth(t, rig.BerthOptions{
		Repository: repo.Dir, GPUs: rig.NewGPUs(t, rig.GPU{Total: 8 * rig.GiB}), FastLoads: true, Env: []string{"OTEL_BSP_SCHEDULE_DELAY=20"}, Config: `
tracing: {endpoint: "` + web.URL + `"}
log: {access: true}
scheduler: {min_stay: 1ms}
triton: {args: ["--http-header-forward-pattern=traceparent|x-request-id", "--grpc-header-forward-pattern=traceparent|x-request-id"]}
aliases: [{name: mirrored, model: second, shadow: {model: second}}]
models: [{name: first, memory: 5GiB}, {name: second, memory: 5GiB}]`,
	})
	infer := func(t *testing.T, model string, header http.Header) (id, answer string) {
		return post(t, berth.URL+"/v2/models/"+model+"/infer", rig.Request{Model: first, Input: []int64{1}}.JSON(), header)
	}
	conn, err := grpc.NewClient(berth.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	rig.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	client := pb.NewGRPCInferenceServiceClient(conn)

	t.Run("a cold start shows its wait, evictions and load", func(t *testing.T) {
		id, _ := infer(t, "first", nil)
		spans.wantTree(t, id, "infer(wait(load) triton)")
		id, _ = infer(t, "second", nil)
		root := spans.wantTree(t, id, "infer(wait(evict load) triton)")
		load := spans.children(spans.children(root)[0])[1]
		if took := time.Duration(load.EndTimeUnixNano - load.StartTimeUnixNano); took < second.LoadDelay {
			t.Errorf("the load's span lasts %v, less than the load", took)
		}
		line := logged(t, berth, id)
		if line["model"] != "second" || line["code"] != "200" || line["wait_ms"] == nil || line["trace_id"] != hex.EncodeToString(root.TraceId) {
			t.Errorf("the log says %v", line)
		}
	})
	t.Run("a warm request does not wait", func(t *testing.T) {
		id, _ := infer(t, "second", nil)
		spans.wantTree(t, id, "infer(triton)")
	})
	t.Run("a shadow is part of the trace", func(t *testing.T) {
		id, _ := infer(t, "mirrored", nil)
		root := spans.request(t, id)
		rig.Eventually(t, "the shadow's spans", func() bool { return strings.Contains(spans.tree(root), "shadow(triton)") })
	})
	t.Run("a load that fails", func(t *testing.T) {
		id, _ := infer(t, "broken", nil)
		spans.wantTree(t, id, "infer!(wait!(load!))")
	})
	t.Run("Triton gets the context and the id", func(t *testing.T) {
		check := func(id, answer string) {
			root := spans.request(t, id)
			children := spans.children(root)
			want := "00-" + traceID + "-" + hex.EncodeToString(children[len(children)-1].SpanId) + "-01"
			if hex.EncodeToString(root.ParentSpanId) != parentID || !strings.Contains(answer, want) || !strings.Contains(answer, id) {
				t.Errorf("the request's parent is %x, and Triton got %s; want %s and %s", root.ParentSpanId, answer, want, id)
			}
		}
		check(infer(t, "spy", http.Header{"Traceparent": {traceparent}}))
		var header metadata.MD
		_, err := client.ModelInfer(metadata.AppendToOutgoingContext(t.Context(), "traceparent", traceparent), &pb.ModelInferRequest{ModelName: "spy"}, grpc.Header(&header))
		check(header.Get("x-request-id")[0], err.Error())
	})
	t.Run("a client's id is kept if it is fit for a log", func(t *testing.T) {
		for sent, kept := range map[string]bool{`order "17"`: true, strings.Repeat("x", 200): false, "\xff": false} {
			id, _ := infer(t, "unknown%FF", http.Header{"X-Request-Id": {sent}})
			if (id == sent) != kept || logged(t, berth, id)["code"] != "404" {
				t.Errorf("%q became %q", sent, id)
			}
			spans.wantTree(t, id, "infer")
		}
	})
	t.Run("each message of a stream", func(t *testing.T) {
		stream, err := client.ModelStreamInfer(t.Context())
		rig.Check(t, err)
		rig.Check(t, stream.Send(&pb.ModelInferRequest{ModelName: "spy", Id: "message-1"}))
		spans.wantTree(t, "message-1", "ModelStreamInfer(triton!)")
	})
	t.Run("other calls", func(t *testing.T) {
		id, _ := post(t, berth.URL+"/admin/v1/models/second/evict", "", nil)
		spans.wantTree(t, id, "POST /admin/v1/models/:name/evict")
		_, err := client.ServerMetadata(metadata.AppendToOutgoingContext(t.Context(), "x-request-id", "asked"), &pb.ServerMetadataRequest{})
		rig.Check(t, err)
		if line := logged(t, berth, "asked"); line["method"] != "ServerMetadata" || strings.Contains(berth.Log(), "/v2/health") {
			t.Errorf("the log should have this call and no probe: %s", berth.Log())
		}
	})
	t.Run("over gRPC, flushed at the end", func(t *testing.T) {
		listener, server := rig.Listen(t), grpc.NewServer()
		otlp.RegisterTraceServiceServer(server, spans)
		go server.Serve(listener) //nolint:errcheck // it ends with Stop
		defer server.Stop()
		berth.Stop()
		other := rig.StartBerth(t, rig.BerthOptions{
			Repository: repo.Dir, Env: []string{"OTEL_BSP_SCHEDULE_DELAY=3600000"}, Config: `tracing: {endpoint: "grpc://` + listener.Addr().String() + `"}`,
		})
		id, _ := post(t, other.URL+"/v2/models/unknown/infer", "{}", nil)
		other.Stop()
		spans.wantTree(t, id, "infer")
	})
}
