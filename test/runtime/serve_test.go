//go:build linux

package runtime

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-gateway/berth/examples"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

func TestExamplesThroughBerth(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "Zoë's demo")
	if err := os.CopyFS(dir, examples.Files); err != nil {
		t.Fatal(err)
	}
	berth := rig.StartBerth(t, rig.BerthOptions{
		Repository: filepath.Join(dir, "models"),
		Args:       []string{"--cpu-devices=2", "--cpu-memory=1GiB", "--triton=" + rig.Runtime(t).Path},
	})
	sample, _ := fs.ReadFile(examples.Files, "iris.json")
	tensor := func(name, datatype, shape, data string) string {
		return fmt.Sprintf(`"inputs": [{"name": %q, "datatype": %q, "shape": %s, "data": %s}]`, name, datatype, shape, data)
	}
	line := func(text string) string { return "{" + tensor("line", "BYTES", "[1, 1]", `["`+text+`"]`) + "}" }
	step := func(value, parameters string) string {
		return "{" + tensor("value", "FP32", "[1, 1]", value) + `, "parameters": {"sequence_id": 7` + parameters + "}}"
	}

	for _, c := range []struct{ model, body, want string }{
		{"iris", string(sample), `"data":["setosa","virginica"]`},
		{"iris", "{" + tensor("measurements", "FP32", "[1, 4]", "[5.1, 3.5, 1.4, 0.2]") +
			`, "outputs": [{"name": "probabilities", "parameters": {"classification": 1}}]}`, `:0:setosa"`},
		{"iris_csv", line("5.7, 2.8, 4.1, 1.3"), `"data":["versicolor"]`},
		{"iris_csv", line("5.7; 2.8"), "each line must be 4 numbers"},
		{"parse_csv", line("1,2,3,4"), `"data":[1.0,2.0,3.0,4.0]`},
		{"slugify", "{" + tensor("text", "BYTES", "[2]", `["Crème Brûlée!", "Straße  5"]`) + "}", `"data":["creme-brulee","strasse-5"]`},
		{"running_mean", step("[2]", `, "sequence_start": true`), `"data":[2.0]`},
		{"running_mean", step("[4]", ""), `"data":[3.0]`},
		{"running_mean", step("[9]", `, "sequence_end": true`), `"data":[5.0]`},
	} {
		wantAll(t, berth.Post("/v2/models/"+c.model+"/infer", c.body), c.want)
	}

	events := berth.Post("/v2/models/words/generate_stream", `{"text": "one at a time"}`).Body
	want := []string{`"word":"one"`, `"word":"at"`, `"word":"a"`, `"word":"time"`}
	if diff := cmp.Diff(want, regexp.MustCompile(`"word":"\w+"`).FindAllString(events, -1)); diff != "" {
		t.Errorf("the stream %q (-want +got):\n%s", events, diff)
	}

	// test/opencl serves scan2d with PyOpenCL, which this runtime need not have.
	if reply := berth.Post("/v2/models/scan2d/infer", "{"+tensor("matrix", "FP32", "[1, 2]", "[1, 2]")+"}"); reply.Status != http.StatusOK {
		wantAll(t, reply, "scan2d ", "OpenCL")
	}
	for _, model := range berth.Models() {
		if model.State == api.ModelCold {
			t.Errorf("the example %s was not tried", model.Name)
		}
	}
}

func TestNothingOutlivesAKilledBerth(t *testing.T) {
	t.Parallel()
	gpus := rig.NewGPUs(t, rig.GPU{Total: 8 * rig.GiB}, rig.GPU{Total: 8 * rig.GiB})
	repo := rig.NewRepository(t)
	parent := repo.Add(rig.Model{Name: "parent", Size: rig.GiB, Spawn: true})
	stuck := []rig.Model{
		repo.Add(rig.Model{Name: "importing", Size: rig.GiB, Fault: rig.HangAtImport}),
		repo.Add(rig.Model{Name: "loading", Size: rig.GiB, Fault: rig.HangAtLoad}),
	}
	berth := rig.StartBerth(t, rig.BerthOptions{Repository: repo.Dir, GPUs: gpus, FastLoads: true})
	berth.MustInfer(parent)

	var waiters sync.WaitGroup
	defer waiters.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for i, model := range stuck {
		waiters.Go(func() {
			_, _ = berth.Do(ctx, http.MethodPost, "/admin/v1/models/"+model.Name+"/load", fmt.Sprintf(`{"device": %q}`, gpus.UUID(i)))
		})
		rig.Eventually(t, model.Name+" to hang", func() bool { return logged(berth, model.Name+" was told to hang") })
	}
	r := remainsOf(t, berth.PID(), "tritonserver", "triton_python_backend_stub", "sleep")

	berth.Kill()
	defer func() { t.Log("left behind:", r.left()) }()
	rig.Eventually(t, "all to be gone", func() bool { return r.left() == nil })
}

// logged reports whether a managed server's log in the state folder holds text.
func logged(berth *rig.Berth, text string) (found bool) {
	_ = filepath.WalkDir(berth.State, func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Ext(path) == ".log" {
			log, _ := os.ReadFile(path)
			found = found || strings.Contains(string(log), text)
		}
		return nil
	})
	return found
}

func TestCtrlCLetsARequestFinish(t *testing.T) {
	t.Parallel()
	gpus := rig.NewGPUs(t, rig.GPU{Total: 8 * rig.GiB})
	repo := rig.NewRepository(t)
	slow := repo.Add(rig.Model{Name: "slow", Size: rig.GiB, InferDelay: 2 * time.Second})
	berth := rig.StartBerth(t, rig.BerthOptions{Repository: repo.Dir, GPUs: gpus, FastLoads: true})
	berth.Load(slow.Name, "")
	r := remainsOf(t, berth.PID(), "tritonserver")

	answered := make(chan error, 1)
	go func() {
		_, err := berth.Infer(slow)
		answered <- err
	}()
	rig.Eventually(t, "the request to be in flight", func() bool { return len(answered) > 0 || berth.Model(slow.Name).InFlight > 0 })
	if err := syscall.Kill(-berth.PID(), syscall.SIGINT); err != nil { // the whole group, as a terminal does
		t.Fatal(err)
	}
	if err := <-answered; err != nil {
		t.Error(err)
	}
	if status, left := berth.Wait(), r.left(); status != 0 || left != nil {
		t.Errorf("berth ended with status %d, and left %v", status, left)
	}
}
