//go:build linux

package protocol

import (
	"syscall"
	"testing"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

func TestFaultsOnTheGenerateRoutes(t *testing.T) {
	for _, action := range []string{"generate", "generate_stream"} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			idle := rig.Model{Name: "idle", Size: 3 * rig.GiB}
			grower := rig.Model{Name: "grower", Size: 2 * rig.GiB, Grow: 4 * rig.GiB}
			berth := rig.StartBerth(t, rig.BerthOptions{
				Repository: rig.NewRepository(t, idle, grower).Dir, GPUs: rig.NewGPUs(t, rig.GPU{Total: 8 * rig.GiB}), FastLoads: true,
			})
			generate := func() *rig.Reply { return berth.Post("/v2/models/grower/"+action, `{"INPUT": 1}`) }

			berth.MustInfer(idle)
			rig.WantReply(t, generate(), 400, "out of memory")
			berth.AwaitEvent(api.EventEviction, idle.Name, "ran out of memory while serving")
			rig.WantReply(t, generate(), 200, "OUTPUT")

			rig.Check(t, syscall.Kill(berth.MustInfer(grower).PID, syscall.SIGKILL))
			rig.WantReply(t, generate(), 200, "OUTPUT")
		})
	}
}
