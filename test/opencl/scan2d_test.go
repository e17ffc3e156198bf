//go:build linux

package opencl

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-gateway/berth/examples"
	"github.com/berth-gateway/berth/test/rig"
)

func TestScan2D(t *testing.T) {
	// Beside model.py, PyOpenCL costs no second runtime and leaves the user's own alone.
	models := exampleModels(t)
	python(t, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile",
		"--target", filepath.Join(models, "scan2d", "1"), "-r", "testdata/requirements.txt")

	t.Run("agrees with NumPy", func(t *testing.T) {
		t.Parallel()
		if drivers, _ := filepath.Glob("/etc/OpenCL/vendors/*.icd"); len(drivers) == 0 {
			t.Skip("needs an OpenCL driver (Debian: pocl-opencl-icd)")
		}
		python(t, "testdata/check.py", serve(t, models).URL)
	})

	t.Run("without a device", func(t *testing.T) {
		t.Parallel()
		failsAlone(t, serve(t, models, "OCL_ICD_VENDORS="+t.TempDir()), "no OpenCL device", "pocl-opencl-icd")
	})

	t.Run("without PyOpenCL", func(t *testing.T) {
		t.Parallel()
		if exec.Command(interpreter(t), "-c", "import pyopencl").Run() == nil {
			t.Skip("this user's embedded Triton has PyOpenCL")
		}
		failsAlone(t, serve(t, exampleModels(t)), "needs PyOpenCL", "berth runtime install --with pyopencl")
	})
}

// failsAlone checks that a request to scan2d is told the reason and the fix, and that the rest still works.
func failsAlone(t *testing.T, berth *rig.Berth, reason, fix string) {
	t.Helper()
	reply := berth.Post("/v2/models/scan2d/infer", `{"inputs": [{"name": "matrix", "datatype": "FP32", "shape": [1, 1], "data": [1]}]}`)
	if reply.Status == http.StatusOK || !strings.Contains(reply.Body, reason) || !strings.Contains(reply.Body, fix) {
		t.Errorf("scan2d answered %v, want an error with %q and %q", reply, reason, fix)
	}
	berth.PostJSON("/v2/models/parse_csv/infer", `{"inputs": [{"name": "line", "datatype": "BYTES", "shape": [1, 1], "data": ["1,2,3,4"]}]}`, nil)
	if reply := berth.Get("/v2/health/ready"); reply.Status != http.StatusOK {
		t.Errorf("Berth is no longer ready: %v", reply)
	}
}

func exampleModels(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, examples.Files); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, "models")
}

func serve(t *testing.T, models string, env ...string) *rig.Berth {
	t.Helper()
	return rig.StartBerth(t, rig.BerthOptions{
		Repository: models, FastLoads: true, Env: env,
		Args: []string{"--triton", rig.Runtime(t).Path, "--cpu-devices", "1", "--cpu-memory", "2GiB"},
	})
}

// interpreter returns the Python that models run on, which has NumPy.
func interpreter(t *testing.T) string {
	return filepath.Join(filepath.Dir(rig.Runtime(t).Path), "python")
}

func python(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), interpreter(t), args...).CombinedOutput(); err != nil {
		t.Fatalf("python %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}
