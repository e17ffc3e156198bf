//go:build linux

package ops

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/berth-gateway/berth/test/rig"
)

// collector takes OTLP over gRPC or HTTP.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans []*tracepb.Span
}

func (c *collector) Export(_ context.Context, req *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range req.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
	return &otlp.ExportTraceServiceResponse{}, nil
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var req otlp.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err != nil || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, &req) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = c.Export(r.Context(), &req)
}

func (c *collector) find(match func(*tracepb.Span) bool) []*tracepb.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := slices.DeleteFunc(slices.Clone(c.spans), func(s *tracepb.Span) bool { return !match(s) })
	slices.SortFunc(found, func(a, b *tracepb.Span) int { return int(a.StartTimeUnixNano - b.StartTimeUnixNano) })
	return found
}

// request waits for a request's own span, which is the last of its spans to end.
func (c *collector) request(t *testing.T, id string) *tracepb.Span {
	t.Helper()
	var found []*tracepb.Span
	rig.Eventually(t, "the span of request "+id, func() bool {
		found = c.find(func(s *tracepb.Span) bool { return attribute(s, "berth.request_id") == id })
		return len(found) > 0
	})
	return found[0]
}

// tree writes a span and those below it, like infer(wait(load) triton). A failed one has a "!".
func (c *collector) tree(span *tracepb.Span) string {
	var children []string
	for _, child := range c.children(span) {
		children = append(children, c.tree(child))
	}
	name := span.Name
	if span.Status.GetCode() == tracepb.Status_STATUS_CODE_ERROR {
		name += "!"
	}
	if children == nil {
		return name
	}
	return name + "(" + strings.Join(children, " ") + ")"
}

func (c *collector) children(span *tracepb.Span) []*tracepb.Span {
	return c.find(func(s *tracepb.Span) bool { return slices.Equal(s.ParentSpanId, span.SpanId) })
}

func (c *collector) wantTree(t *testing.T, id, want string) *tracepb.Span {
	t.Helper()
	span := c.request(t, id)
	if got := c.tree(span); got != want {
		t.Fatalf("the spans are %s, want %s", got, want)
	}
	return span
}

func attribute(span *tracepb.Span, key string) string {
	for _, a := range span.Attributes {
		if a.Key == key {
			return a.Value.GetStringValue()
		}
	}
	return ""
}
