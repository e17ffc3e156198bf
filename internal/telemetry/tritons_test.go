package telemetry

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/berth-gateway/berth/internal/route"
)

func TestTritonsThatDisagreeOrFailAreMerged(t *testing.T) {
	serve := func(name string, status int, text string) *route.Server {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, text)
		}))
		t.Cleanup(s.Close)
		return &route.Server{Name: name, Metrics: s.Listener.Addr().String()}
	}
	servers := []*route.Server{
		serve("a", 200, "# HELP nv_count One wording\n# TYPE nv_count counter\nnv_count{version=\"1\"} 1\nown 7\n"),
		serve("b", 200, "# HELP nv_count Another\n# TYPE nv_count counter\nnv_count{server=\"theirs\"} 2\n"),
		serve("c", 200, "<html>"), serve("d", 404, ""), {Name: "no address"},
	}
	servers[1].TLS = new(tls.Config) // for its other ports only
	own := prometheus.NewRegistry()
	own.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "own", Help: "Ours."}))
	core, logs := observer.New(zap.WarnLevel)
	all := WithTritons(own, func() []*route.Server { return slices.Clone(servers) }, zap.New(core))

	for range 2 {
		families, err := all.Gather()
		if err != nil {
			t.Fatal(err)
		}
		var got strings.Builder
		for _, family := range families {
			if _, err := expfmt.MetricFamilyToText(&got, family); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(`# HELP berth_server_scrape_success Whether a Triton's own series could be read.
# TYPE berth_server_scrape_success gauge
berth_server_scrape_success{server="a"} 1
berth_server_scrape_success{server="b"} 1
berth_server_scrape_success{server="c"} 0
berth_server_scrape_success{server="d"} 0
# HELP nv_count One wording
# TYPE nv_count counter
nv_count{server="a",version="1"} 1
nv_count{exported_server="theirs",server="b"} 2
# HELP own Ours.
# TYPE own gauge
own 0
`, got.String()); diff != "" {
			t.Error(diff)
		}
	}
	if logs.Len() != 2 {
		t.Errorf("want one warning for each server that fails, got %v", logs.All())
	}
}
