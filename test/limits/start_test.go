//go:build linux

package limits

import (
	"testing"

	"github.com/berth-gateway/berth/test/rig"
)

func TestAToolThatPassesItsTimeLimitIsNotTakenForAHostWithoutGPUs(t *testing.T) {
	t.Parallel()
	gpus := rig.NewGPUs(t, rig.GPU{Total: 8 * rig.GiB})
	gpus.SetSMI(rig.SMIHangs)
	berth := rig.NewBerth(t, rig.BerthOptions{Repository: rig.NewRepository(t, plain).Dir, GPUs: gpus})
	berth.Launch()
	if status := berth.Wait(); status <= 0 {
		t.Errorf("berth ended with status %d", status)
	}
	rig.Mentions(t, berth.Log(), "cannot tell whether this host has GPUs", "nvidia-smi", "--cpu-devices")
}
