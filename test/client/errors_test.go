//go:build linux

package client_test

import (
	"context"
	"errors"
	"net/http"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/berth-gateway/berth/test/rig"
	tc "github.com/berth-gateway/berth/tritonclient"
)

func notLoaded(t *testing.T, s *suite) {
	ctx := t.Context()
	want := tc.Error{HTTPStatus: http.StatusNotFound, Message: "Request for unknown model: 'absent' is not found"}
	if s.grpc {
		want.HTTPStatus, want.Code = 0, codes.NotFound
	}
	equal(t, want, *fails(t, got(s.Infer(ctx, numbers(t, "absent", 1))).err, tc.ErrNotLoaded, ""))
	fails(t, got(s.GetModelMetadata(ctx, "absent", "")).err, tc.ErrNotLoaded, "absent")
	fails(t, got(s.GetModelConfig(ctx, "echo", "2")).err, tc.ErrNotLoaded, "version 2")
	fails(t, got(s.GetInferenceStatistics(ctx, "absent", "")).err, tc.ErrNotLoaded, "absent")
	fails(t, s.LoadModel(ctx, "absent"), nil, "failed to poll")
}

func badInput(t *testing.T, s *suite) {
	wrongType, unknownOutput := row[int32](t, 1), echo(row(t, true))
	wrongType.Name, unknownOutput.Outputs[0].Name = "FP32", "nope"
	for text, req := range map[string]*tc.Request{
		"data-type is":                echo(wrongType),
		"unexpected inference output": unknownOutput,
		"unexpected inference input":  numbers(t, "echo", 1),
		"unexpected shape":            batched(t, "spy", 1),
		"inputs but got 0":            {Model: "spy"},
	} {
		fails(t, got(s.Infer(t.Context(), req)).err, tc.ErrBadInput, text)
		if s.grpc { // where the refusal has no status
			_, errs := collect(s.InferStream(t.Context(), req))
			fails(t, errors.Join(errs...), tc.ErrBadInput, text)
		}
	}
}

func modelError(t *testing.T, s *suite) {
	req := numbers(t, s.load(t, rig.Model{Name: "failing"}).Name, 1)
	req.Parameters = tc.Parameters{"fail": "the model's own words"}
	fails(t, got(s.Infer(t.Context(), req)).err, nil, "the model's own words")
	req.Parameters["fail"] = "CUDA out of memory"
	fails(t, got(s.Infer(t.Context(), req)).err, tc.ErrOutOfMemory, "CUDA")
}

func outOfMemory(t *testing.T, s *suite) {
	m := s.repo.Add(rig.Model{Name: "huge", Claim: 9 * rig.GiB, Config: "instance_group { kind: KIND_GPU gpus: 0 }"})
	fails(t, s.LoadModel(t.Context(), m.Name), tc.ErrOutOfMemory, "load failed for model 'huge'")
}

// frozen loads a model and stops its worker, so that requests pile up until thaw.
func (s *suite) frozen(t *testing.T, name, config string) (thaw func()) {
	s.load(t, rig.Model{Name: name, MaxBatch: 1, Config: config})
	pid := int(got(tc.OutputValues[int64](s.infer(t, batched(t, name, 1)), "PID")).must(t)[0])
	rig.Check(t, syscall.Kill(pid, syscall.SIGSTOP))
	return func() { rig.Check(t, syscall.Kill(pid, syscall.SIGCONT)) }
}

// Only the queue of priority 2 is short, so filling it shows that the priority arrives.
func queueFull(t *testing.T, s *suite) {
	thaw := s.frozen(t, "narrow", `dynamic_batching { priority_levels: 2 default_priority_level: 1
		priority_queue_policy { key: 2 value { max_queue_size: 1 } } }`)
	const requests = 8
	req, errs := batched(t, "narrow", 1), make(chan error, requests)
	req.Priority = 2
	for range requests {
		go func() { errs <- got(s.Infer(t.Context(), req)).err }()
	}
	first := <-errs
	thaw()
	for range requests - 1 {
		if err := <-errs; err != nil {
			fails(t, err, tc.ErrQueueFull, "")
		}
	}
	fails(t, first, tc.ErrQueueFull, "Exceeds maximum queue size")
}

func deadline(t *testing.T, s *suite) {
	defer s.frozen(t, "stuck", "")()
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	err := got(s.Infer(ctx, batched(t, "stuck", 1))).err
	fails(t, err, tc.ErrMayHaveRun, "")
	equal(t, true, errors.Is(err, context.DeadlineExceeded))
}

func workerDied(t *testing.T, s *suite) {
	req := numbers(t, s.load(t, rig.Model{Name: "mortal"}).Name, 1)
	pid := got(tc.OutputValues[int64](s.infer(t, req), "PID")).must(t)[0]
	rig.Check(t, syscall.Kill(int(pid), syscall.SIGKILL))
	fails(t, got(s.Infer(t.Context(), req)).err, tc.ErrWorkerDied, "not healthy")
}

func TestServerThatRefusesDiesAndReturns(t *testing.T) {
	t.Parallel()
	triton := rig.StartTriton(t, rig.TritonOptions{Repository: t.TempDir(), Args: []string{
		"--http-restricted-api=metadata:key=secret", "--grpc-restricted-protocol=metadata:key=secret",
	}})
	clients := map[string]tc.Client{
		"key":                      connect(t, false, triton.HTTP, triton.GRPC),
		"triton-grpc-protocol-key": connect(t, true, triton.HTTP, triton.GRPC),
	}
	for header, c := range clients {
		// Over gRPC these come as Unavailable, like a lost connection, but they are answers.
		fails(t, c.LoadModel(t.Context(), "m"), tc.ErrControlDisabled, "not allowed")
		fails(t, got(c.GetServerMetadata(t.Context())).err, nil, "restricted")
		got(c.GetServerMetadata(t.Context(), tc.WithHeader(header, "secret"))).must(t)
	}
	triton.Kill()
	for _, c := range clients {
		// The first call may still meet the old connection.
		rig.Eventually(t, "ErrNotSent", func() bool { return errors.Is(c.LoadModel(t.Context(), "m"), tc.ErrNotSent) })
	}
	triton.Restart()
	for _, c := range clients {
		rig.Eventually(t, "a new connection", func() bool { return got(c.IsServerLive(t.Context())).value })
	}
}

func TestServerThatIsNotReady(t *testing.T) {
	t.Parallel()
	repo := rig.NewRepository(t, rig.Model{Name: "broken", Fault: rig.ThrowAtLoad})
	triton := rig.StartTriton(t, rig.TritonOptions{Repository: repo.Dir, FastLoads: true, Args: []string{"--model-control-mode=explicit"}})
	for _, grpc := range []bool{false, true} {
		c := connect(t, grpc, triton.HTTP, triton.GRPC)
		fails(t, c.LoadModel(t.Context(), "broken"), nil, "load failed")
		got(c.IsServerLive(t.Context())).equals(t, true)
		got(c.IsServerReady(t.Context())).equals(t, false)
	}
}
