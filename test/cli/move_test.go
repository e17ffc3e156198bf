//go:build linux

package cli

import (
	"slices"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
)

func TestMovingAndEvictingAPinnedModel(t *testing.T) {
	t.Parallel()
	gpus := rig.NewGPUs(t, rig.GPU{Total: 8 * rig.GiB}, rig.GPU{Total: 8 * rig.GiB})
	repo := rig.NewRepository(t, rig.Model{Name: "m", Size: 100 * rig.MiB})
	s := shell{t, rig.StartBerth(t, rig.BerthOptions{Repository: repo.Dir, GPUs: gpus, FastLoads: true})}
	s.awaitDevices()
	first, second := gpus.UUID(0), gpus.UUID(1)

	s.ok("load", "m", "--device", first)
	s.ok("load", "m", "--device", second, "--pinned").prints(`^Loaded m on ` + second + ` in `)
	rig.Eventually(t, "the old replica to leave", func() bool { return slices.Equal(gpus.Holding("m"), []int{1}) })

	s.ok("evict", "m").prints(`^Evicted m; the next request loads it again, and its settings \(pinned\) then keep it loaded`)
	s.ok("ps").prints(`^m +cold .* pinned$`)
	s.exits(4, "infer", "decoupled").warns(`unknown model.*repository$`)
}
