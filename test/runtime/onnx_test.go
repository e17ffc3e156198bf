//go:build linux

package runtime

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
)

//go:embed testdata/requirements.txt
var onnxRequirements string

//go:embed testdata/onnx_cases.py
var onnxCases string

// The cases are in Python, where ONNX models can be built and onnxruntime itself asked.
func TestONNXBackend(t *testing.T) {
	t.Parallel()
	repo := t.TempDir()
	triton := rig.StartTriton(t, rig.TritonOptions{Repository: repo, Explicit: true, Args: []string{"--model-load-thread-count=8"}})

	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), rig.PythonWith(t, onnxRequirements), "-c", onnxCases, repo, triton.GRPC)
	cmd.Env, cmd.Stderr = append(os.Environ(), "ORT_DISABLE_TELEMETRY=1"), &complaints
	output, err := cmd.Output()
	var failures map[string]string
	if err != nil || json.Unmarshal(output, &failures) != nil || len(failures) == 0 {
		t.Fatalf("the cases did not run: %v\n%s%s", err, output, &complaints)
	}
	for name, failure := range failures {
		t.Run(name, func(t *testing.T) {
			if failure != "" {
				t.Error(failure)
			}
		})
	}
}
