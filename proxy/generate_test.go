package proxy_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/berth-gateway/berth/internal/route"
)

func TestAModelsFaultIsNoticedOnTheGenerateRoutes(t *testing.T) {
	const full, token = `{"error":"CUDA out of memory"}`, "data: {\"Y\":1}\n\n"
	event := func(data string) string { return "data: " + data + "\n\n" }
	outOfMemory := []route.Fault{route.OutOfMemory}
	for _, c := range []struct {
		name, action string
		status       int
		body         string
		faults       []route.Fault
	}{
		{"out of memory", "generate", 400, full, outOfMemory},
		{"in the first event", "generate_stream", 400, event(full), outOfMemory},
		{"in a later event", "generate_stream", 200, token + event(full), outOfMemory},
		{"a worker that dies later", "generate_stream", 200, token + event(`{"error":"`+workerDied+`"}`), []route.Fault{route.WorkerDied}},
		{"another error", "generate_stream", 200, token + event(`{"error":"too long"}`), nil},
		{"an output named error", "generate_stream", 200, event(`{"error":"out of memory","model_name":"m"}`), nil},
		{"a bad parameter", "generate", 400, `{"error":"parameter 'out of memory' has invalid type."}`, nil},
		{"a nested one", "generate", 400, `{"error":"Converting keyword: 'parameters': parameter 'out of memory' has invalid type."}`, nil},
		{"a request's id", "generate", 400, `{"error":"[request id: out of memory] expected 1 inputs but got 0"}`, nil},
		{"a 400 of infer", "infer", 400, `{"error":"unexpected inference input 'out of memory'"}`, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			triton := &fakeTriton{http: func(_ int32, w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(c.status)
				for piece := range slices.Chunk([]byte(c.body), 7) {
					fmt.Fprintf(w, "%s", piece)
					w.(http.Flusher).Flush()
				}
			}}
			f := start(t, triton)
			if r := f.post("/v2/models/m/"+c.action, "{}").want(t, c.status, ""); r.body != c.body {
				t.Errorf("the client got %q, want %q", r.body, c.body)
			}
			if faults, _ := f.scheduler.recorded(); !slices.Equal(faults, c.faults) || triton.attempts.Load() != 1 {
				t.Errorf("%d attempts and faults %v, want 1 and %v", triton.attempts.Load(), faults, c.faults)
			}
			f.awaitMetric(fmt.Sprintf(`berth_requests_total{code="%d",model="m",protocol="http"} 1`, c.status))
		})
	}
}
