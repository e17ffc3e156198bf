package proxy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth-gateway/berth/config"
)

func TestALoadsBodyIsReadAsPeopleWriteIt(t *testing.T) {
	const load = "/admin/v1/models/m/load"
	f := start(t, new(fakeTriton))
	f.post(load, "\uFEFF"+`{"memory": "2GiB", "idle_ttl": "10m"}`+"\r\n").want(t, 200, `"plan"`)
	f.post(load, `{"memory": 2147483648, "idle_ttl": "600s"}`).want(t, 200, `"name":"m"`)
	_, loads := f.scheduler.recorded()
	for _, req := range loads {
		if *req.Memory != 2<<30 || *req.IdleTTL != 10*time.Minute || req.Pinned != nil {
			t.Errorf("the scheduler got %+v", req)
		}
	}
	for body, text := range map[string]string{
		`{"pined": true}`: "device, replicas, memory, pinned", `{"pinned": "yes"}`: `\"pinned\" cannot be a JSON string`,
		`{"memory": "lots"}`: "memory", `{"idle_ttl": 10}`: "idle_ttl", `{"replicas": -1}`: "negative",
		`[]`: "not a JSON object", `{} {}`: "follows", `{`: "cannot read",
		`{"pinned": true}}, "dry_run": true}`: "follows",
	} {
		f.post(load, body).want(t, 400, text)
	}
	f.get("/admin/v1/events?after=x").want(t, 400, "whole number")
}

func TestAliasesSplitByWeightAndRefuseNonsense(t *testing.T) {
	const path = "/admin/v1/aliases/a"
	f := start(t, &fakeTriton{http: func(_ int32, w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) }},
		func(s *setup) { s.Aliases = []config.Alias{{Name: "a", Model: "other"}, {Name: "b", Model: "m"}} })
	for body, text := range map[string]string{
		`{}`: "either", `{"split":[{"model":"m"}]}`: "weight", `{"model":"b"}`: "is an alias", `{"model":"m","shadow":{"model":"other","share":2}}`: "share",
	} {
		f.do(http.MethodPut, path, body).want(t, 400, text)
	}
	f.do(http.MethodPut, path, `{"model":"nowhere"}`).want(t, 404, "is unchanged")
	f.do(http.MethodDelete, path, "").want(t, 400, "config file")

	f.do(http.MethodPut, path, `{"split":[{"model":"m","weight":3},{"model":"other","weight":1}]}`).want(t, 200, `"source":"api"`)
	toM := 0
	for range 1000 {
		toM += strings.Count(f.post("/v2/models/a/infer", "{}").want(t, 200, "/infer").body, inferPath)
	}
	if toM < 660 || toM > 840 { // over six standard deviations
		t.Errorf("m got %d of 1000 requests, want about 750", toM)
	}
	f.do(http.MethodDelete, path, "").want(t, 200, "")
	f.post("/v2/models/a/versions/1/infer", "{}").want(t, 200, "/v2/models/other/versions/1/infer")
}

func TestASlowShadowHoldsUpNobodyAndIsBounded(t *testing.T) {
	f := start(t, &fakeTriton{http: func(_ int32, _ http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "other") {
			<-r.Context().Done()
		}
	}}, func(s *setup) {
		s.Aliases = []config.Alias{{Name: "a", Model: "m", Shadow: &config.Shadow{Model: "other", Share: 1}}}
	})
	for range 100 {
		f.post("/v2/models/a/infer", "").want(t, 200, "")
	}
	f.awaitMetric(`berth_requests_total{code="429",model="other",protocol="shadow"} 36`)
	f.awaitMetric(`berth_requests_in_flight{model="other"} 64`)
}
