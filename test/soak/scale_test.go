//go:build linux && soak

package soak

import (
	"context"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/berth-gateway/berth/test/rig"
)

// cost is what a Berth has taken since it was started.
type cost struct{ peakMiB, cpuSeconds, seconds float64 }

func costOf(t *testing.T, berth *rig.Berth, begun time.Time) cost {
	process, err := procfs.NewProc(berth.PID())
	rig.Check(t, err)
	status, err := process.NewStatus()
	rig.Check(t, err)
	stat, err := process.Stat()
	rig.Check(t, err)
	return cost{float64(status.VmHWM) / rig.MiB, stat.CPUTime(), time.Since(begun).Seconds()}
}

// serveModels starts Berth on so many models, asks for some of them once each, and lists them all.
func serveModels(t *testing.T, models, asked int) cost {
	repo, server := newRepository(t, models), startNull(t)
	begun := time.Now()
	berth := server.attach(t, repo, asked/4)
	e := newEchoes(t, berth)
	spread(t, 8, asked, func(ctx context.Context, i int) error { return e.overHTTP(ctx, modelName(i)) })
	if listed := len(berth.Models()); listed != models {
		t.Errorf("%d of %d models are listed", listed, models)
	}
	berth.Get("/metrics")
	return costOf(t, berth, begun)
}

func TestTenTimesTheModels(t *testing.T) {
	checkTenfold(t, 200, func(t *testing.T, models int) cost { return serveModels(t, models, 200) })
}

// Each load costs time for every model there is, so only the memory keeps to ten times.
func TestTenTimesTheModelsAndTheLoads(t *testing.T) {
	rig.Binary(t)
	few, many := serveModels(t, 200, 200), serveModels(t, 2000, 2000)
	t.Logf("peak MiB, CPU seconds and seconds: %.2f for 200 and %.2f for 2000", few, many)
	if many.peakMiB > 10*few.peakMiB {
		t.Error("memory grew more than tenfold")
	}
}

func TestTenTimesTheConnections(t *testing.T) {
	checkTenfold(t, 500, func(t *testing.T, connections int) cost {
		repo, server := newRepository(t, 2), startNull(t)
		begun := time.Now()
		berth := server.attach(t, repo, 2)
		defer holdConnections(t, berth, connections)()
		return costOf(t, berth, begun)
	})
}

// checkTenfold compares the medians of three runs of each size, which take turns.
func checkTenfold(t *testing.T, size int, run func(t *testing.T, size int) cost) {
	rig.Binary(t) // is not part of the first run's time
	small, large := usage{}, usage{}
	for range 3 {
		for i, u := range []usage{small, large} {
			t.Run("", func(t *testing.T) {
				c := run(t, []int{size, 10 * size}[i])
				for what, value := range map[string]float64{"peak MiB": c.peakMiB, "CPU seconds": c.cpuSeconds, "seconds": c.seconds} {
					u[what] = append(u[what], value)
				}
			})
		}
	}
	for what := range large {
		few, many := median(small[what]), median(large[what])
		t.Logf("%s: %.2f for %d and %.2f for %d, or %.1f times", what, few, size, many, 10*size, many/few)
		if many > 10*few {
			t.Errorf("%s grew more than tenfold", what)
		}
	}
}
