package telemetry

import (
	"strings"
	"testing"
)

func TestCollectorsAsPeopleWriteThem(t *testing.T) {
	for _, c := range []struct {
		endpoint, protocol string
		want               collector
	}{
		{"otel", "", collector{"http://otel:4318/v1/traces", false}},
		{" otel:4318 ", "", collector{"http://otel:4318/v1/traces", false}},
		{"otel:4317", "", collector{"http://otel:4317", true}},
		{"http://otel:4317/", "", collector{"http://otel:4317", true}},
		{"otel:4317", "http/protobuf", collector{"http://otel:4317/v1/traces", false}},
		{"otel", "grpc", collector{"http://otel:4317", true}},
		{"grpc://[::1]:9", "", collector{"http://[::1]:9", true}},
		{"grpcs://otel", "", collector{"https://otel:4317", true}},
		{"https://otel", "grpc", collector{"https://otel:443", true}},
		{"https://otel/otlp/", "", collector{"https://otel/otlp/v1/traces", false}},
		{"HTTP://otel:4318/v1/traces", "", collector{"http://otel:4318/v1/traces", false}},
	} {
		if got, err := parseCollector(c.endpoint, c.protocol); got != c.want || err != nil {
			t.Errorf("%q with protocol %q is %v, %v; want %v", c.endpoint, c.protocol, got, err, c.want)
		}
	}
	for endpoint, want := range map[string]string{
		"udp://otel": "use http", ":4317": "write it like", "otel:port": "write it like", "https://me:secret@otel": "OTEL_EXPORTER_OTLP_HEADERS",
	} {
		if _, err := parseCollector(endpoint, ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives %v, want an error with %q", endpoint, err, want)
		}
	}
}
