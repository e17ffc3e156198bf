//go:build linux && soak

package soak

import (
	"cmp"
	"context"
	"testing"
	"time"

	"github.com/berth-gateway/berth/test/rig"
)

func TestAMillionRequestsAndAThousandEvictions(t *testing.T) {
	const (
		rounds, warmUp = 20, 12 // the warm-up fills the 1,000 events that Berth keeps
		requests       = 1_000_000 / rounds
		cycles         = 1000 / rounds
		models, room   = 40, 10
		hot            = 4
		batch          = 100 // 60 over HTTP, 20 over gRPC and 20 on a stream
	)
	server := startNull(t)
	berth := server.attach(t, newRepository(t, models), room)
	e, next := newEchoes(t, berth), 0
	round := func(requests int) {
		cycled := make(chan error, 1)
		go func() {
			// The models beyond the hot ones are asked for in turn, so nearly each evicts another.
			var err error
			for target := server.loads.Load() + cycles; server.loads.Load() < target && err == nil; next++ {
				err = e.overHTTP(t.Context(), modelName(hot+next%(models-hot)))
			}
			cycled <- err
		}()
		spread(t, 32, requests/batch, func(ctx context.Context, i int) error {
			model := modelName(i % hot)
			err := e.overStream(ctx, model, 20)
			for range 20 {
				err = cmp.Or(err, e.overHTTP(ctx, model), e.overHTTP(ctx, model), e.overHTTP(ctx, model), e.overGRPC(ctx, model))
			}
			return err
		})
		rig.Check(t, <-cycled)
	}
	for range warmUp {
		round(requests / 25)
	}
	u, begun, sent, loads := usage{}, time.Now(), e.serial.Load(), server.loads.Load()
	for range rounds {
		round(requests)
		u.sample(t, berth)
		t.Logf("%d requests and %d loads in %v", e.serial.Load()-sent, server.loads.Load()-loads, time.Since(begun).Round(time.Second))
	}
	u.checkFlat(t)
}

// The null server has no process, log, or memory to measure. This run covers the code for those.
func TestEvictionsOnARealTriton(t *testing.T) {
	const rounds, cycles = 12, 10
	gpus := rig.NewGPUs(t, rig.GPU{Total: 8 * rig.GiB})
	models := []rig.Model{{Name: "a", Size: 5 * rig.GiB}, {Name: "b", Size: 5 * rig.GiB}}
	berth := rig.StartBerth(t, rig.BerthOptions{
		Repository: rig.NewRepository(t, models...).Dir, GPUs: gpus, FastLoads: true, Config: "scheduler: {min_stay: 0s}",
	})
	u := usage{}
	for round := range 1 + rounds {
		for i := range cycles {
			berth.MustInfer(models[i%2])
		}
		if berth.AwaitTrueLedger(); round > 0 {
			u.sample(t, berth)
		}
	}
	if got, want := len(gpus.Loads()), (1+rounds)*cycles; got != want {
		t.Errorf("%d loads, want %d", got, want)
	}
	u.checkFlat(t)
}
