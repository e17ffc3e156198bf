//go:build linux

// Package compat holds each release to the state files of earlier ones.
package compat

import (
	"encoding/json"
	"flag"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
	"github.com/berth-gateway/berth/tritonclient"
)

var write = flag.String("write", "", "write a state file of the present format to this `path`, as a new fixture")

// The models are spelled out here, so that their revisions never change with the rig's.
const (
	modelConfig = `backend: "python"
input {name: "X" data_type: TYPE_FP32 dims: 1}
output {name: "Y" data_type: TYPE_FP32 dims: 1}
`
	modelCode = `import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        return [pb.InferenceResponse([pb.Tensor("Y", r.inputs()[0].as_numpy())]) for r in requests]
`
	request = `{"inputs": [{"name": "X", "datatype": "FP32", "shape": [1], "data": [7]}]}`
)

func start(t *testing.T, state string) *rig.Berth {
	repo := rig.NewRepository(t)
	for _, name := range []string{"pinned", "off", "used"} {
		repo.Write(name+"/config.pbtxt", modelConfig)
		repo.Write(name+"/1/model.py", modelCode)
	}
	then := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	rig.Check(t, filepath.WalkDir(repo.Dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chtimes(path, then, then) }))
	return rig.StartBerth(t, rig.BerthOptions{Repository: repo.Dir, State: state, FastLoads: true, Args: []string{"--cpu-devices=3", "--cpu-memory=1GiB"}})
}

func TestEveryReleasedStateOpensWhole(t *testing.T) {
	if *write != "" {
		writeFixture(t, *write)
	}
	fixtures, _ := filepath.Glob("testdata/format*.db")
	if len(fixtures) == 0 {
		t.Fatal("no fixtures")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			state := t.TempDir()
			copyFile(t, fixture, filepath.Join(state, "berth.db"))
			berth := start(t, state)

			rig.Eventually(t, "the pinned model to load", func() bool { return berth.Model("pinned").State == api.ModelReady })
			if m := berth.Model("pinned"); !m.Pinned || m.Priority != 7 || m.MinReplicas != 1 || m.IdleTTL != "10m" ||
				m.FootprintBytes != 300*rig.MiB || m.Replicas[0].Device != "cpu1" {
				t.Errorf("settings: %+v", m)
			}
			if m := berth.Model("off"); m.State != api.ModelOff {
				t.Errorf("the unloaded model is %s", m.State)
			}
			if !berth.Devices()[2].Draining {
				t.Error("the drain is forgotten")
			}
			described := berth.Get("/v2/models/used")
			if m := berth.Model("used"); m.FootprintSource != api.Measured || m.LoadMs == 0 || m.State != api.ModelCold || !strings.Contains(described.Body, `"X"`) {
				t.Errorf("what was learned: %+v, with the metadata %s", m, described.Body)
			}
			for _, name := range []string{"latest", "uploaded"} {
				if reply := berth.Post("/v2/models/"+name+"/infer", request); reply.Status != http.StatusOK {
					t.Errorf("%s: %v", name, reply)
				}
			}
		})
	}
}

func writeFixture(t *testing.T, path string) {
	state := t.TempDir()
	berth := start(t, state)
	berth.WriteConfig("allow_overrides: true")
	berth.Restart()
	berth.Load("pinned", `{"pinned": true, "priority": 7, "replicas": 1, "idle_ttl": "10m", "memory": "300MiB", "device": "cpu1"}`)
	berth.Unload("off")
	berth.PostJSON("/admin/v1/devices/cpu2/drain", "", nil)
	berth.PostJSON("/v2/models/used/infer", request, nil)
	berth.PostJSON("/v2/repository/models/uploaded/load", uploadBody(t), nil)
	reply, err := berth.Do(t.Context(), http.MethodPut, "/admin/v1/aliases/latest", `{"model": "used"}`)
	rig.Check(t, err)
	rig.WantReply(t, reply, http.StatusOK, "")
	berth.Stop()
	copyFile(t, filepath.Join(state, "berth.db"), path)
}

func uploadBody(t *testing.T) string {
	config, err := tritonclient.ParseModelConfig([]byte(modelConfig))
	rig.Check(t, err)
	text, err := json.Marshal(config)
	rig.Check(t, err)
	body, err := json.Marshal(map[string]any{"parameters": map[string]any{"config": string(text), "file:1/model.py": []byte(modelCode)}})
	rig.Check(t, err)
	return string(body)
}

func copyFile(t *testing.T, from, to string) {
	rig.WriteFile(t, to, rig.ReadFile(t, from))
}
