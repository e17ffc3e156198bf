//go:build linux

// Package client_test holds tritonclient to one contract over both transports, on the real Triton.
package client_test

import (
	"errors"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-gateway/berth/test/rig"
	tc "github.com/berth-gateway/berth/tritonclient"
)

// A suite is one transport's client, and a Triton of its own to change at will.
type suite struct {
	tc.Client
	grpc   bool
	triton *rig.Triton
	repo   *rig.Repository
}

func TestContract(t *testing.T) {
	for _, transport := range []string{"HTTP", "gRPC"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			s := start(t, transport == "gRPC", rig.TritonOptions{
				GPUs: rig.NewGPUs(t, rig.GPU{Total: 8 * rig.GiB}, rig.GPU{Total: 8 * rig.GiB}),
				Args: []string{
					"--load-model=echo", "--load-model=spy", "--load-model=words",
					"--http-header-forward-pattern=x-team", "--grpc-header-forward-pattern=x-team",
					"--grpc-infer-response-compression-level=high",
					"--trace-config=triton,file=" + t.TempDir() + "/trace.json",
				},
			})
			defer time.AfterFunc(2*rig.Patience, func() { s.Close() }).Stop() // ends a call that hangs
			for _, test := range []func(*testing.T, *suite){
				health, metadata, everyDatatype, mixedEncodings, requestOptions, classification, compression,
				largeTensor, concurrentCalls, systemSharedMemory, cudaSharedMemory, statistics, traceSettings, logSettings,
				loadAndUnload, unloadDependents, gpuConfig, configSyntax, uploadFiles, sequences,
				notLoaded, badInput, modelError, outOfMemory, queueFull, deadline, workerDied,
				streams, generate,
			} {
				name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
				t.Run(name[strings.LastIndexByte(name, '.')+1:], func(t *testing.T) { test(t, s) })
			}
		})
	}
}

func start(t testing.TB, grpc bool, o rig.TritonOptions) *suite {
	s := &suite{grpc: grpc, repo: rig.NewRepository(t)}
	rig.Check(t, os.CopyFS(s.repo.Dir, os.DirFS("testdata/models")))
	o.Repository, o.Explicit, o.FastLoads = s.repo.Dir, true, true
	s.triton = rig.StartTriton(t, o)
	s.Client = connect(t, grpc, s.triton.HTTP, s.triton.GRPC)
	return s
}

func connect(t testing.TB, grpc bool, httpAddr, grpcAddr string, opts ...tc.Option) tc.Client {
	newClient, addr := tc.NewHTTP, httpAddr
	if grpc {
		newClient, addr = tc.NewGRPC, grpcAddr
	}
	c := got(newClient(addr, opts...)).must(t)
	t.Cleanup(func() { rig.Check(t, c.Close()) })
	return c
}

// load adds a model, on the CPU, and loads it.
func (s *suite) load(t *testing.T, m rig.Model) rig.Model {
	t.Helper()
	m.Config += " instance_group { kind: KIND_CPU }"
	rig.Check(t, s.LoadModel(t.Context(), s.repo.Add(m).Name))
	return m
}

// An outcome lets a call with two results be checked in line: got(f()).must(t).
type outcome[T any] struct {
	value T
	err   error
}

func got[T any](value T, err error) outcome[T] { return outcome[T]{value, err} }

func (o outcome[T]) must(t testing.TB) T {
	t.Helper()
	rig.Check(t, o.err)
	return o.value
}

func (o outcome[T]) equals(t testing.TB, want T, opts ...cmp.Option) {
	t.Helper()
	equal(t, want, o.must(t), opts...)
}

func equal[T any](t testing.TB, want, got T, opts ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, opts...); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// fails checks that err has the text and matches kind, which may be nil, but none of the package's other errors.
func fails(t *testing.T, err, kind error, text string) *tc.Error {
	t.Helper()
	e, ok := errors.AsType[*tc.Error](err)
	if !ok || !strings.Contains(e.Error(), text) {
		t.Fatalf("got %v, want an *Error with %q", err, text)
	}
	for _, other := range []error{
		tc.ErrNotLoaded, tc.ErrOutOfMemory, tc.ErrQueueFull, tc.ErrBadInput,
		tc.ErrWorkerDied, tc.ErrControlDisabled, tc.ErrNotSent, tc.ErrMayHaveRun,
	} {
		if is := errors.Is(err, other); is != errors.Is(kind, other) {
			t.Errorf("errors.Is(%q, %q) is %v", err, other, is)
		}
	}
	return e
}

// row is an input of echo, whose inputs are named after their datatypes.
func row[T tc.Element](t testing.TB, values ...T) *tc.Tensor {
	tensor := got(tc.NewTensor("", []int64{1, int64(len(values))}, values)).must(t)
	tensor.Name = string(tensor.Datatype())
	return tensor
}

// echo asks for its inputs back.
func echo(inputs ...*tc.Tensor) *tc.Request {
	req := &tc.Request{Model: "echo", Inputs: inputs}
	for _, in := range inputs {
		req.Outputs = append(req.Outputs, tc.Output{Name: in.Name, JSON: in.JSON})
	}
	return req
}

// numbers is a request for spy or for a rig.Model.
func numbers(t testing.TB, model string, values ...int64) *tc.Request {
	input := got(tc.NewTensor("INPUT", []int64{int64(len(values))}, values)).must(t)
	return &tc.Request{Model: model, Inputs: []*tc.Tensor{input}}
}

// batched is numbers for a model with a batch dimension.
func batched(t testing.TB, model string, value int64) *tc.Request {
	input := got(tc.NewTensor("INPUT", []int64{1, 1}, []int64{value})).must(t)
	return &tc.Request{Model: model, Inputs: []*tc.Tensor{input}}
}

func (s *suite) infer(t *testing.T, req *tc.Request, opts ...tc.CallOption) *tc.Result {
	t.Helper()
	return got(s.Infer(t.Context(), req, opts...)).must(t)
}
