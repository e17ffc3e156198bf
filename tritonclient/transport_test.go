package tritonclient_test

// These tests use stand-in servers, for the faults and the wire details that the
// real Triton cannot show. The contract suite in test/client covers the rest.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/berth-gateway/berth/tritonclient"
)

func TestMain(m *testing.M) {
	addr = startServer(standIn()).Listener.Addr().String()
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// startServer answers HTTP and gRPC alike with handler.
func startServer(handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	return server
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := startServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

type constructor func(string, ...tritonclient.Option) (tritonclient.Client, error)

func (newClient constructor) open(t *testing.T, addr string, opts ...tritonclient.Option) tritonclient.Client {
	c := must(newClient(addr, opts...))
	t.Cleanup(func() { c.Close() })
	return c
}

func openHTTP(t *testing.T, handler http.HandlerFunc, opts ...tritonclient.Option) tritonclient.Client {
	return constructor(tritonclient.NewHTTP).open(t, serve(t, handler), opts...)
}

func onBoth(t *testing.T, test func(*testing.T, constructor)) {
	t.Run("HTTP", func(t *testing.T) { test(t, tritonclient.NewHTTP) })
	t.Run("gRPC", func(t *testing.T) { test(t, tritonclient.NewGRPC) })
}

func request(bytes int) *tritonclient.Request {
	return &tritonclient.Request{Model: "m", Inputs: []*tritonclient.Tensor{
		must(tritonclient.NewTensor("x", []int64{int64(bytes)}, make([]uint8, bytes))),
	}}
}

// everyCall makes each call that both transports have.
func everyCall(c tritonclient.Client) map[string]func(context.Context) error {
	cuda := tritonclient.CUDARegion{Name: "r", Handle: make([]byte, 64)}
	type ctx = context.Context
	return map[string]func(ctx) error{
		"Infer":            func(x ctx) error { return errOf(c.Infer(x, request(1))) },
		"Live":             func(x ctx) error { return errOf(c.IsServerLive(x)) },
		"Ready":            func(x ctx) error { return errOf(c.IsServerReady(x)) },
		"ModelReady":       func(x ctx) error { return errOf(c.IsModelReady(x, "m", "")) },
		"ServerMetadata":   func(x ctx) error { return errOf(c.GetServerMetadata(x)) },
		"ModelMetadata":    func(x ctx) error { return errOf(c.GetModelMetadata(x, "m", "1")) },
		"ModelConfig":      func(x ctx) error { return errOf(c.GetModelConfig(x, "m", "")) },
		"Index":            func(x ctx) error { return errOf(c.GetModelRepositoryIndex(x)) },
		"Load":             func(x ctx) error { return c.LoadModel(x, "m") },
		"Unload":           func(x ctx) error { return c.UnloadModel(x, "m") },
		"Statistics":       func(x ctx) error { return errOf(c.GetInferenceStatistics(x, "", "")) },
		"Trace":            func(x ctx) error { return errOf(c.GetTraceSettings(x, "")) },
		"UpdateTrace":      func(x ctx) error { return errOf(c.UpdateTraceSettings(x, "m", tritonclient.TraceSettings{"a": nil})) },
		"Log":              func(x ctx) error { return errOf(c.GetLogSettings(x)) },
		"UpdateLog":        func(x ctx) error { return errOf(c.UpdateLogSettings(x, tritonclient.LogSettings{"a": 1})) },
		"SystemStatus":     func(x ctx) error { return errOf(c.GetSystemSharedMemoryStatus(x, "")) },
		"SystemRegister":   func(x ctx) error { return c.RegisterSystemSharedMemory(x, tritonclient.SystemRegion{Name: "r"}) },
		"SystemUnregister": func(x ctx) error { return c.UnregisterSystemSharedMemory(x, "r") },
		"CUDAStatus":       func(x ctx) error { return errOf(c.GetCUDASharedMemoryStatus(x, "r")) },
		"CUDARegister":     func(x ctx) error { return c.RegisterCUDASharedMemory(x, cuda) },
		"CUDAUnregister":   func(x ctx) error { return c.UnregisterCUDASharedMemory(x, "") },
	}
}

// hang never answers, and signals each request's arrival.
func hang(arrived chan<- struct{}) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-r.Context().Done()
	}
}

func TestContextsCancelEveryCall(t *testing.T) {
	onBoth(t, func(t *testing.T, newClient constructor) {
		arrived, cause := make(chan struct{}), errors.New("the user left")
		for name, call := range everyCall(newClient.open(t, serve(t, hang(arrived)))) {
			t.Run(name, func(t *testing.T) {
				ctx, cancel := context.WithCancelCause(t.Context())
				go func() { <-arrived; cancel(cause) }()
				wantKinds(t, call(ctx), tritonclient.ErrMayHaveRun, context.Canceled, cause)
				wantKinds(t, call(ctx), tritonclient.ErrNotSent, context.Canceled)
			})
		}
	})
}

func TestCloseEndsCalls(t *testing.T) {
	onBoth(t, func(t *testing.T, newClient constructor) {
		arrived := make(chan struct{})
		c := newClient.open(t, serve(t, hang(arrived)))
		go func() { <-arrived; c.Close() }()
		wantKinds(t, c.LoadModel(t.Context(), "m"), tritonclient.ErrMayHaveRun, net.ErrClosed)
		wantKinds(t, c.LoadModel(t.Context(), "m"), tritonclient.ErrNotSent, net.ErrClosed)
		if err := c.Close(); err != nil {
			t.Errorf("second Close: %v", err)
		}
	})
}

func TestRefusedConnectionIsNotSent(t *testing.T) {
	onBoth(t, func(t *testing.T, newClient constructor) {
		server := httptest.NewServer(nil)
		server.Close()
		for _, call := range everyCall(newClient.open(t, server.Listener.Addr().String())) {
			wantKinds(t, call(t.Context()), tritonclient.ErrNotSent)
		}
	})
}

func TestLostAnswerMayHaveRunAndIsNotRepeated(t *testing.T) {
	onBoth(t, func(t *testing.T, newClient constructor) {
		var calls atomic.Int32
		c := newClient.open(t, serve(t, func(_ http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			_, _ = io.Copy(io.Discard, r.Body)
			panic(http.ErrAbortHandler)
		}))
		wantKinds(t, errOf(c.Infer(t.Context(), request(1))), tritonclient.ErrMayHaveRun)
		if calls.Load() != 1 {
			t.Errorf("the server saw %d calls", calls.Load())
		}
	})
}

func TestShortReplyMayHaveRun(t *testing.T) {
	onBoth(t, func(t *testing.T, newClient constructor) {
		c := newClient.open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Content-Length", "2000000000")
			fmt.Fprint(w, "\x00\x7f\x00\x00\x00ab") // to gRPC, the start of a message of 2 GB
		}))
		for _, call := range everyCall(c) {
			wantKinds(t, call(t.Context()), tritonclient.ErrMayHaveRun)
		}
	})
}

// The race detector sees it if the transport reads the input afterwards.
func TestInputIsFreeOnceCancelled(t *testing.T) {
	onBoth(t, func(t *testing.T, newClient constructor) {
		ctx, cancel := context.WithCancel(t.Context())
		c := newClient.open(t, serve(t, func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}))
		req := request(16 << 20)
		wantKinds(t, errOf(c.Infer(ctx, req)), tritonclient.ErrMayHaveRun, context.Canceled)
		copy(req.Inputs[0].Raw(), make([]byte, 16<<20))
	})
}

func TestHeadersAndCompressionOnTheWire(t *testing.T) {
	for _, compression := range []tritonclient.Compression{tritonclient.NoCompression, tritonclient.Gzip, tritonclient.Deflate} {
		onBoth(t, func(t *testing.T, newClient constructor) {
			seen := make(chan []string, 1)
			addr := serve(t, func(_ http.ResponseWriter, r *http.Request) {
				size, _ := io.Copy(io.Discard, r.Body)
				h := r.Header
				seen <- []string{h.Get("Authorization"), strings.Join(h["X-Team"], "+"), h.Get("Content-Encoding") + h.Get("Grpc-Encoding"), fmt.Sprint(size < 1e4)}
			})
			c := newClient.open(t, addr, tritonclient.WithHeader("authorization", "Bearer k"), tritonclient.WithHeader("x-team", "default"))
			_, _ = c.Infer(t.Context(), request(1e5), tritonclient.WithHeader("X-Team", "a", "b"), tritonclient.WithCompression(compression))
			if diff := cmp.Diff([]string{"Bearer k", "a+b", string(compression), fmt.Sprint(compression != "")}, <-seen); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestBadRequestsAreNotSent(t *testing.T) {
	onBoth(t, func(t *testing.T, newClient constructor) {
		c := newClient.open(t, serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") }))
		infer := func(r *tritonclient.Request, opts ...tritonclient.CallOption) error {
			return errOf(c.Infer(t.Context(), r, opts...))
		}
		type R = tritonclient.Request
		for want, err := range map[string]error{
			"request is nil":      infer(nil),
			"not a model name":    infer(&R{}),
			"not a model version": infer(&R{Model: "m", Version: "latest"}),
			"NewTensor":           infer(&R{Model: "m", Inputs: []*tritonclient.Tensor{{Name: "x"}}}),
			"needs an ID":         infer(&R{Model: "m", Sequence: tritonclient.Sequence{Start: true}}),
			"not both":            infer(&R{Model: "m", Sequence: tritonclient.Sequence{ID: 1, StringID: "1"}}),
			"-1s is negative":     infer(&R{Model: "m", Timeout: -time.Second}),
			"is a []int":          infer(&R{Model: "m", Parameters: tritonclient.Parameters{"k": []int{1}}}),
			"set by a field too":  infer(&R{Model: "m", Priority: 1, Parameters: tritonclient.Parameters{"priority": 2}}),
			`"\xff" is not UTF-8`: infer(&R{Model: "m", Parameters: tritonclient.Parameters{"k": "\xff"}}),
			`"\xfe" is not UTF-8`: infer(&R{Model: "m", ID: "\xfe"}),
			"less than 2 GiB":     infer(&R{Model: "m", Inputs: slices.Repeat(request(1<<20).Inputs, 2048)}),
			"number of classes":   infer(&R{Model: "m", Outputs: []tritonclient.Output{{Name: "y", Classes: -1}}}),
			"unknown compression": infer(request(1), tritonclient.WithCompression("br")),
			"cannot carry":        infer(request(1), tritonclient.WithHeader("k", "a\r\nb: c")),
			`"m/" is not`:         c.LoadModel(t.Context(), "m/"),
			"add WithConfig":      c.LoadModel(t.Context(), "m", tritonclient.WithFile("1/model.py", nil)),
			"log setting":         errOf(c.UpdateLogSettings(t.Context(), tritonclient.LogSettings{"log_verbose_level": -1})),
			"region's name":       c.RegisterSystemSharedMemory(t.Context(), tritonclient.SystemRegion{}),
			"cudaIpcMemHandle_t":  c.RegisterCUDASharedMemory(t.Context(), tritonclient.CUDARegion{Name: "r"}),
		} {
			wantKinds(t, err, tritonclient.ErrBadInput, tritonclient.ErrNotSent)
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%q lacks %q", err, want)
			}
		}
	})
}

func TestOwnConnectionStaysOpen(t *testing.T) {
	var calls int
	count := func(context.Context, string, any, any, *grpc.ClientConn, grpc.UnaryInvoker, ...grpc.CallOption) error {
		calls++
		return nil
	}
	conn := must(grpc.NewClient(serve(t, http.NotFound), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(count)))
	c := must(tritonclient.NewGRPC("", tritonclient.WithConn(conn)))
	if err := errors.Join(c.LoadModel(t.Context(), "m"), c.Close(), conn.Close()); err != nil || calls != 1 {
		t.Errorf("%d calls, %v", calls, err)
	}
}

func TestConstructorsNameTheFix(t *testing.T) {
	for want, err := range map[string]error{
		"or as an http":  errOf(tritonclient.NewHTTP("grpc://localhost:1")),
		"as HOST:PORT":   errOf(tritonclient.NewGRPC("http://localhost:1")),
		"is for NewHTTP": errOf(tritonclient.NewGRPC("localhost:1", tritonclient.WithHTTPClient(http.DefaultClient))),
		"set them there": errOf(tritonclient.NewGRPC("", tritonclient.WithConn(new(grpc.ClientConn)), tritonclient.WithDialOptions(grpc.WithNoProxy()))),
		"above 0":        errOf(tritonclient.NewHTTP("localhost:1", tritonclient.WithMaxMessageSize(0))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestGRPCLeavesAHostNameToTheDialer(t *testing.T) {
	dialed := make(chan string, 1)
	client, err := tritonclient.NewGRPC("localhost:8001", tritonclient.WithDialOptions(
		grpc.WithContextDialer(func(_ context.Context, addr string) (net.Conn, error) {
			select {
			case dialed <- addr:
			default:
			}
			return nil, errors.New("not dialed")
		})))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := client.IsServerLive(t.Context()); err == nil {
		t.Fatal("a call succeeded without a connection")
	}
	if addr := <-dialed; addr != "localhost:8001" {
		t.Errorf("the dialer got %q", addr)
	}
}
