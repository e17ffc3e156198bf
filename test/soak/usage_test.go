//go:build linux && soak

package soak

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
)

// gauges are what must stay flat, and by how much each may differ from one sample to another.
var gauges = []struct {
	name, metric string
	unit, noise  float64
}{
	// The collector aims at twice what was live after its last cycle. The heap in use swings between the two.
	{"live heap, KiB", "go_memstats_next_gc_bytes", 2 << 10, 1024},
	{"goroutines", "go_goroutines", 1, 10},
	{"file descriptors", "process_open_fds", 1, 10},
}

// usage is a series of samples for each gauge.
type usage map[string][]float64

func (u usage) sample(t *testing.T, berth *rig.Berth) {
	metrics := berth.Get("/metrics").Body
	for _, g := range gauges {
		u[g.name] = append(u[g.name], valueOf(t, metrics, g.metric)/g.unit)
	}
}

func valueOf(t *testing.T, metrics, name string) float64 {
	t.Helper()
	_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	rig.Check(t, err)
	return value
}

// checkFlat compares the last third of the samples with the first.
func (u usage) checkFlat(t *testing.T) {
	t.Helper()
	for _, g := range gauges {
		samples := u[g.name]
		third := len(samples) / 3
		early, late := median(samples[:third]), median(samples[len(samples)-third:])
		t.Logf("%s: %.0f early, %.0f late, from %.0f", g.name, early, late, samples)
		if late > early+g.noise {
			t.Errorf("%s grew from %.0f to %.0f", g.name, early, late)
		}
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
