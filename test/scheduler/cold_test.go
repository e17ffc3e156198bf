//go:build linux

package scheduler_test

import (
	"strings"
	"testing"
	"time"

	"github.com/berth-gateway/berth/test/rig"
)

// BenchmarkColdRequest takes turns between a request that makes Berth load a model, and a
// load and a request straight to another Triton. The load takes just over a second.
func BenchmarkColdRequest(b *testing.B) {
	gpus, ownGPUs := rig.NewGPUs(b, rig.GPU{Total: 8 * GiB}), rig.NewGPUs(b, rig.GPU{Total: 8 * GiB})
	repo := rig.NewRepository(b)
	model := repo.Add(rig.Model{Name: "model", Size: GiB, LoadDelay: 850 * time.Millisecond})
	berth := rig.StartBerth(b, rig.BerthOptions{Repository: repo.Dir, GPUs: gpus, FastLoads: true})
	triton := rig.StartTriton(b, rig.TritonOptions{Repository: repo.Dir, GPUs: ownGPUs, FastLoads: true, Explicit: true})

	var direct, through time.Duration
	for b.Loop() {
		begun := time.Now()
		triton.Load(model.Name)
		triton.MustInfer(model)
		direct += time.Since(begun)

		begun = time.Now()
		berth.MustInfer(model)
		through += time.Since(begun)

		triton.Unload(model.Name)
		berth.Evict(model.Name)
		rig.Eventually(b, "Triton's unload", func() bool { return strings.Contains(triton.Post("/v2/repository/index", "").Body, "UNAVAILABLE") })
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(direct.Seconds()*1000/float64(b.N), "triton-ms")
	b.ReportMetric(through.Seconds()*1000/float64(b.N), "berth-ms")
	b.ReportMetric(float64(through)/float64(direct), "ratio")
}
