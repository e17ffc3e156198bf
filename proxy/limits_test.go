package proxy_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

func wantCode(t *testing.T, err error, code codes.Code, text string) {
	t.Helper()
	if st := status.Convert(err); st.Code() != code || !strings.Contains(st.Message(), text) {
		t.Fatalf("got %v, want %v with %q", err, code, text)
	}
}

func sized(model string, size int) *pb.ModelInferRequest {
	return &pb.ModelInferRequest{ModelName: model, RawInputContents: [][]byte{make([]byte, size)}}
}

func TestSizeLimits(t *testing.T) {
	f := start(t, new(fakeTriton), func(s *setup) { s.Limits.Body, s.Limits.Decompressed, s.Limits.Header = 2<<20, 4<<20, 8<<10 })
	f.post(inferPath, strings.Repeat("x", 2<<20)).want(t, 200, "")
	f.post(inferPath, "{}", "X-Long", strings.Repeat("x", 20<<10)).want(t, 431, "")

	// This client, like NVIDIA's, reads nothing until it has sent everything.
	large := strings.Repeat("x", 16<<20)
	readReply(f.raw(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: b\r\nContent-Length: %d\r\n\r\n%s", inferPath, len(large), large))).want(t, 413, "limits.body")
	readReply(f.raw(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: b\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", inferPath, len(large), large))).want(t, 413, "limits.body")
	readReply(f.raw("POST "+inferPath+" HTTP/1.1\r\nHost: b\r\nExpect: 100-continue\r\nContent-Length: 9000000\r\n\r\n")).want(t, 413, "limits.body")

	for size, want := range map[int]int{4 << 20: 200, 4<<20 + 1: 413} {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(make([]byte, size))
		must(t, errors.Join(err, w.Close()))
		f.post(inferPath, packed.String(), "Content-Encoding", "gzip").want(t, want, "")
	}
	for _, compressor := range []string{"identity", "gzip", "deflate"} {
		_, err := f.client().ModelInfer(t.Context(), sized("m", 5<<20), grpc.UseCompressor(compressor))
		wantCode(t, err, codes.ResourceExhausted, "larger than max")
	}
	f.awaitMetric("berth_buffered_bytes 0")
}

// holdOne has m keep one request of the given size until the function that it returns is called.
func holdOne(t *testing.T, size int, edit func(*setup)) (*front, func()) {
	arrived, release, answered := make(chan struct{}), make(chan struct{}), make(chan reply)
	f := start(t, &fakeTriton{http: func(n int32, _ http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); n == 1 {
			close(arrived)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
	}}, edit)
	go func() { answered <- f.post(inferPath, strings.Repeat("x", size)) }()
	<-arrived
	return f, func() { close(release); (<-answered).want(t, 200, "") }
}

func TestAFullQueueRefusesOnlyItsOwnModel(t *testing.T) {
	f, release := holdOne(t, 1, func(s *setup) { s.Limits.Queue = 1 })
	if r := f.post(inferPath, "{}").want(t, 429, "limits.queue"); r.header.Get("Retry-After") != "1" {
		t.Errorf("Retry-After is %q", r.header.Get("Retry-After"))
	}
	var trailer metadata.MD
	_, err := f.client().ModelInfer(t.Context(), sized("m", 1), grpc.Trailer(&trailer))
	if wantCode(t, err, codes.ResourceExhausted, "limits.queue"); len(trailer["retry-after"]) != 1 {
		t.Errorf("the trailer is %v", trailer)
	}
	f.post("/v2/models/other/infer", "{}").want(t, 200, "")
	f.awaitMetric(`berth_requests_in_flight{model="m"} 1`)
	release()
	f.awaitMetric(`berth_requests_in_flight{model="m"} 0`)
	f.post(inferPath, "{}").want(t, 200, "")
}

func TestBufferedBytesAreBoundedOverAllModels(t *testing.T) {
	f, release := holdOne(t, 700<<10, func(s *setup) { s.Limits.Buffered = 1 << 20 })
	body := strings.Repeat("x", 700<<10)
	if r := f.post("/v2/models/other/infer", body).want(t, 503, "limits.buffered"); r.header.Get("Retry-After") == "" {
		t.Error("there is no Retry-After")
	}
	_, err := f.client().ModelInfer(t.Context(), sized("other", 700<<10))
	wantCode(t, err, codes.Unavailable, "limits.buffered")
	release()
	f.awaitMetric("berth_buffered_bytes 0")
	f.post("/v2/models/other/infer", body).want(t, 200, "")
}

func TestSlowSendersAreCutOff(t *testing.T) {
	f := start(t, new(fakeTriton), func(s *setup) { s.Limits.HeaderTimeout, s.Limits.ReadTimeout = time.Second, time.Second })
	head, body := f.raw("POST /v2/mo"), f.raw("POST "+inferPath+" HTTP/1.1\r\nHost: b\r\nContent-Length: 10\r\n\r\n{")
	readReply(body).want(t, 408, "limits.read_timeout")
	for _, conn := range []io.Reader{head, body} {
		_, err := io.ReadAll(conn)
		must(t, err)
	}
}

func TestTheReadTimeoutSparesASlowModel(t *testing.T) {
	f := start(t, &fakeTriton{http: func(int32, http.ResponseWriter, *http.Request) { time.Sleep(1500 * time.Millisecond) }},
		func(s *setup) { s.Limits.ReadTimeout = time.Second })
	f.post(inferPath, strings.Repeat("x", 100<<10)).want(t, 200, "")
}

func TestAClientThatTakesNoReplyLosesItsLease(t *testing.T) {
	chunk := make([]byte, 1<<20)
	f := start(t, &fakeTriton{
		decoupled: true,
		http: func(_ int32, w http.ResponseWriter, _ *http.Request) {
			for range 256 {
				if _, err := w.Write(chunk); err != nil {
					return
				}
			}
		},
		stream: func(_ int32, req *pb.ModelInferRequest, send func(*pb.ModelStreamInferResponse) error) {
			response := streamed(req, false, "")
			response.InferResponse.RawOutputContents = [][]byte{chunk}
			for i := 0; i < 256 && send(response) == nil; i++ {
				continue
			}
		},
	}, func(s *setup) { s.Limits.WriteTimeout = 200 * time.Millisecond })

	f.raw("POST " + inferPath + " HTTP/1.1\r\nHost: b\r\n\r\n")
	f.awaitMetric(`berth_requests_total{code="499",model="m",protocol="http"} 1`)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream, err := f.client().ModelStreamInfer(ctx)
	must(t, err)
	must(t, stream.Send(sized("m", 1)))
	f.awaitMetric(`berth_requests_total{code="Canceled",model="m",protocol="stream"} 1`)
	f.awaitMetric("berth_buffered_bytes 0") // the stream is reset, since the client does not take the rest either
	for err == nil {
		_, err = stream.Recv()
	}
	wantCode(t, err, codes.ResourceExhausted, "ENHANCE_YOUR_CALM")
}

func TestMadeUpNamesMakeNoSeries(t *testing.T) {
	f := start(t, new(fakeTriton))
	for i := range 3 {
		f.post(fmt.Sprintf("/v2/models/made-up-%d/infer", i), "{}").want(t, 404, "Request for unknown model")
	}
	f.awaitMetric(`berth_requests_total{code="404",model="",protocol="http"} 3`)
	if body := f.get("/metrics").body; strings.Contains(body, "made-up") {
		t.Errorf("the metrics name them:\n%s", body)
	}
}

func TestShutdownWaitsForRequestsAndNotForIdleStreams(t *testing.T) {
	f, release := holdOne(t, 1, func(s *setup) { s.Timeouts.Drain = time.Hour })
	events := f.raw("GET /admin/v1/events HTTP/1.1\r\nHost: localhost\r\nLast-Event-ID: 6\r\n\r\n")
	stream, err := f.client().ModelStreamInfer(t.Context())
	must(t, err)
	must(t, stream.Send(sized("m", 1)))
	_, err = stream.Recv()
	must(t, err)
	first := make([]byte, 4096)
	_, err = events.Read(first)
	must(t, err)

	go f.stop()
	_, err = stream.Recv()
	wantCode(t, err, codes.Unavailable, "Server exiting")
	rest, err := io.ReadAll(events)
	if all := string(first) + string(rest); err != nil || !strings.Contains(all, "id: 7\ndata: {") || !strings.Contains(all, `two\nlines`) {
		t.Errorf("the events were %q (%v)", all, err)
	}
	release()
	f.stop()
}

func TestShutdownCutsOffWhatOutlastsTheDrain(t *testing.T) {
	arrived := make(chan struct{})
	hang := func(ctx context.Context) { arrived <- struct{}{}; <-ctx.Done() }
	f := start(t, &fakeTriton{
		http: func(_ int32, _ http.ResponseWriter, r *http.Request) { hang(r.Context()) },
		grpc: func(ctx context.Context, _ int32, _ *pb.ModelInferRequest) error { hang(ctx); return nil },
	}, func(s *setup) { s.Timeouts.Drain = 100 * time.Millisecond })
	failures, client := make(chan error), f.client()
	go func() { failures <- f.post(inferPath, "").err }()
	go func() { _, err := client.ModelInfer(t.Context(), sized("m", 1)); failures <- err }()
	<-arrived
	<-arrived
	f.stop()
	if first, second := <-failures, <-failures; first == nil || second == nil {
		t.Error("a request that was cut off seemed to succeed")
	}
}
