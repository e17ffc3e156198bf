//go:build linux

package client_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
)

func TestTour(t *testing.T) {
	t.Parallel()
	triton := rig.StartTriton(t, rig.TritonOptions{
		Repository: filepath.Join(rig.Root(t), "examples", "models"), Explicit: true, FastLoads: true,
		Args: []string{"--load-model=iris", "--load-model=words", "--load-model=running_mean"},
	})
	tour := exec.CommandContext(t.Context(), "go", "run", "../../tritonclient/examples/tour", "-grpc", triton.GRPC)
	tour.Stderr = os.Stderr
	equal(t, "iris: setosa\nwords: hello\nwords: world\nrunning_mean: 2\nrunning_mean: 3\nrunning_mean: 5\n", string(got(tour.Output()).must(t)))
}
