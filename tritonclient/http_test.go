package tritonclient_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-gateway/berth/tritonclient"
)

func TestHTTPAddressAndQuery(t *testing.T) {
	seen := make(chan string, 1)
	addr := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		seen <- r.RequestURI + " " + r.Header.Get("Accept-Encoding")
	})
	c := constructor(tritonclient.NewHTTP).open(t, "http://"+addr+"/prefix/?a=1", tritonclient.WithHTTPClient(http.DefaultClient))
	defer http.DefaultClient.CloseIdleConnections()
	must(c.IsModelReady(t.Context(), "é+b(1)?", "2", tritonclient.WithQuery("q", "x&y")))
	if got, want := <-seen, "/prefix/v2/models/é+b(1)%3F/versions/2/ready?a=1&q=x%26y identity"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestProxyErrorMayHaveRun(t *testing.T) {
	c := openHTTP(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "upstream left", http.StatusBadGateway) })
	err := errOf(c.Infer(t.Context(), request(1)))
	wantKinds(t, err, tritonclient.ErrMayHaveRun)
	if e, _ := errors.AsType[*tritonclient.Error](err); e.HTTPStatus != http.StatusBadGateway || e.Message != "upstream left" {
		t.Errorf("got %#v", e)
	}
}

func TestLimitCountsDecompressedBytes(t *testing.T) {
	c := openHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		defer z.Close()
		_, _ = z.Write(bytes.Repeat([]byte(" "), 1<<20))
	}, tritonclient.WithMaxMessageSize(1<<16))
	if _, err := c.Infer(t.Context(), request(1)); !errors.Is(err, tritonclient.ErrMayHaveRun) || !strings.Contains(err.Error(), "WithMaxMessageSize") {
		t.Errorf("got %v", err)
	}
}

func TestEventStreamThatBreaksOff(t *testing.T) {
	c := openHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, ": hello\r\n\r\ndata: {\"y\":\r\ndata: [1, 2.0]}\r\n\r\ndata: {\"error\":\"no\"}\n\ndata: {\"y\"")
	})
	var got []string
	for g, err := range c.GenerateStream(t.Context(), "m", "", struct{}{}) {
		got = append(got, fmt.Sprint(g, err))
	}
	want := []string{"map[y:[1 2]] <nil>", "map[] triton: no (HTTP 200)", "map[] triton: request may have run: unreadable reply: unexpected EOF"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnotherKindOfReplyIsAnError(t *testing.T) {
	c := openHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"model_stats":[]}`)
	})
	errs := []error{errOf(c.GetModelMetadata(t.Context(), "stats", "")), nil}
	for _, errs[1] = range c.GenerateStream(t.Context(), "m", "", struct{}{}) {
		break
	}
	for _, err := range errs {
		wantKinds(t, err, tritonclient.ErrMayHaveRun)
	}
}
