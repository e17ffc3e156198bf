//go:build linux

package protocol

import (
	"context"
	"encoding/binary"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/test/rig"
	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

type stream struct {
	pb.GRPCInferenceService_ModelStreamInferClient
	t *testing.T
}

func openStream(ctx context.Context, t *testing.T, berth *rig.Berth) stream {
	s, err := grpcClient(t, berth.GRPC).ModelStreamInfer(ctx)
	rig.Check(t, err)
	return stream{s, t}
}

func (s stream) send(m rig.Model, input int64, parameters map[string]any) {
	s.t.Helper()
	rig.Check(s.t, s.Send(rigRequest(m.Name, input, parameters)))
}

// expect reads the next response, which must be m's answer to input.
func (s stream) expect(m rig.Model, input int64) {
	s.t.Helper()
	r, err := s.Recv()
	rig.Check(s.t, err)
	raw := r.GetInferResponse().GetRawOutputContents()
	if len(raw) != 1 || int64(binary.LittleEndian.Uint64(raw[0])) != m.Want(input)[0] {
		s.t.Fatalf("got %v, want %s's answer to %d", r, m.Name, input)
	}
}

func TestStreams(t *testing.T) {
	t.Parallel()
	plain := rig.Model{Name: "plain", Size: rig.GiB}
	words := rig.Model{Name: "words", Size: rig.GiB, Stream: 4}
	sums := rig.Model{Name: "sums", Size: rig.GiB, Sequence: rig.Patience}
	stuck := rig.Model{Name: "stuck", Fault: rig.HangAtLoad}
	berth, gpus := startBerth(t, newRepository(t, plain, words, sums, stuck), "timeouts: {drain: 2m}")
	evict := func(m rig.Model) chan *rig.Reply {
		done := make(chan *rig.Reply, 1)
		go func() {
			reply, _ := berth.Do(t.Context(), "POST", "/admin/v1/models/"+m.Name+"/evict", "")
			done <- reply
		}()
		return done
	}

	t.Run("an idle one blocks no eviction and survives it", func(t *testing.T) {
		s := openStream(patient(t), t, berth)
		s.send(plain, 1, nil)
		s.expect(plain, 1)
		if berth.Evict(plain.Name); len(gpus.Holding(plain.Name)) > 0 {
			t.Fatal("the model still holds its memory")
		}
		s.send(plain, 2, nil)
		s.expect(plain, 2)
	})

	t.Run("a decoupled request is counted to its end", func(t *testing.T) {
		s := openStream(patient(t), t, berth)
		s.send(words, 1, map[string]any{"delay_ms": 200})
		s.expect(words, 1)
		evicted := evict(words)
		for range words.Stream - 1 {
			s.expect(words, 1)
		}
		rig.WantReply(t, <-evicted, 200, `"replicas":[]`)
		rig.Check(t, s.CloseSend())
		if r, err := s.Recv(); err != io.EOF { //nolint:errorlint // Recv returns it bare
			t.Fatalf("got %v and %v, want the end, and not the empty response that only Berth asked for", r, err)
		}
	})

	t.Run("a sequence holds its replica through an eviction", func(t *testing.T) {
		s := openStream(patient(t), t, berth)
		s.send(sums, 1, map[string]any{"sequence_id": 1, "sequence_start": true})
		s.expect(sums, 1)
		evicted := evict(sums)
		rig.Eventually(t, "the drain", func() bool { return strings.Contains(berth.Get("/admin/v1/models/sums").Body, "draining") })
		s.send(sums, 2, map[string]any{"sequence_id": 1})
		s.expect(sums, 3)
		answer, err := berth.Send(t.Context(), rig.Request{Model: sums, Input: []int64{4}, Parameters: map[string]any{"sequence_id": 1, "sequence_end": true}})
		if rig.Check(t, err); !slices.Equal(answer.Output, sums.Want(7)) {
			t.Errorf("the last step, over HTTP, gave %v", answer.Output)
		}
		rig.WantReply(t, <-evicted, 200, `"replicas":[]`)
	})

	t.Run("triton_grpc_error ends it and crashes nothing", func(t *testing.T) {
		before := berth.Tritons()
		for range 5 {
			s := openStream(metadata.AppendToOutgoingContext(patient(t), "triton_grpc_error", "true"), t, berth)
			s.send(plain, 1, map[string]any{"fail": "on purpose", "delay_ms": 50})
			_ = s.Send(rigRequest(plain.Name, 2, nil)) // the stream may be over already
			if _, err := s.Recv(); status.Code(err) != codes.Internal || !strings.Contains(err.Error(), "on purpose") {
				t.Fatalf("got %v", err)
			}
		}
		if berth.MustInfer(plain); !slices.Equal(berth.Tritons(), before) {
			t.Error("a Triton has been restarted")
		}
	})

	t.Run("cancelling reaches the model", func(t *testing.T) {
		for name, call := range map[string]func(context.Context, *pb.ModelInferRequest){
			"stream": func(ctx context.Context, req *pb.ModelInferRequest) {
				rig.Check(t, openStream(ctx, t, berth).Send(req))
			},
			"unary": func(ctx context.Context, req *pb.ModelInferRequest) {
				client := grpcClient(t, berth.GRPC)
				go func() { _, _ = client.ModelInfer(ctx, req) }()
			},
		} {
			ctx, cancel := context.WithCancel(t.Context())
			mark := filepath.Join(t.TempDir(), name)
			call(ctx, scriptRequest("await-cancel "+mark))
			awaitFile(t, mark+".running")
			cancel()
			awaitFile(t, mark+".cancelled")
		}
	})

	t.Run("a load holds up no other model", func(t *testing.T) {
		berth.Load(words.Name, "")
		s := openStream(patient(t), t, berth)
		s.send(stuck, 1, nil)
		rig.Eventually(t, "the load to hang", func() bool { return len(gpus.Holding(stuck.Name)) > 0 })
		s.send(words, 2, nil)
		s.expect(words, 2)
		for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
			berth.MustInfer(plain)
		}
	})
}
