//go:build linux

package protocol

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
)

// The suite in differential/ makes the same calls, good and bad, to a Triton that has
// every model loaded and to a Berth with two that have none.
func TestNVIDIAsClientsCannotTellBerthFromTriton(t *testing.T) {
	t.Parallel()
	repo := newRepository(t)
	for _, name := range []string{"idle", "spare"} {
		rig.Check(t, os.CopyFS(filepath.Join(repo.Dir, name), os.DirFS("testdata/models/echo")))
		repo.Remove(name + "/2")
	}
	flags := []string{"--http-header-forward-pattern=x-.*", "--grpc-header-forward-pattern=x-.*"}
	berth, _ := startBerth(t, repo, "triton: {args: ["+strings.Join(flags, ", ")+"]}")
	triton := rig.StartTriton(t, rig.TritonOptions{
		Repository: repo.Dir, Explicit: true, FastLoads: true, Args: append(flags, "--load-model=*"),
		GPUs: rig.NewGPUs(t, rig.GPU{Total: rig.GiB}),
	})

	suite := exec.CommandContext(t.Context(), rig.Python(t), "-B", "differential")
	suite.Env = append(os.Environ(), "TRITON="+triton.HTTP+" "+triton.GRPC, "BERTH="+berth.HTTP+" "+berth.GRPC, "no_proxy=*")
	output, err := suite.CombinedOutput()
	t.Logf("%s", output)
	rig.Check(t, err)
}
