//go:build linux

package e2e_test

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

func TestABadModelIsExplainedAndOthersKeepServing(t *testing.T) {
	t.Parallel()
	gpus := rig.NewGPUs(t, rig.GPU{Total: 8 * rig.GiB})
	repo := rig.NewRepository(t)
	good := repo.Add(rig.Model{Name: "good", Size: rig.GiB})
	cases := []struct {
		model   rig.Model
		status  int
		phrases []string
	}{
		{rig.Model{Name: "unknown"}, http.StatusNotFound, []string{"Request for unknown model", "'unknown'", "berth ps"}},
		{repo.Add(rig.Model{Name: "broken", Config: "dynamic_batching { ]\n"}), http.StatusServiceUnavailable, []string{"broken/config.pbtxt:8"}},
		{repo.Add(rig.Model{Name: "misspelt", Config: "dynamic_bathcing {}\n"}), http.StatusServiceUnavailable, []string{"dynamic_bathcing"}},
		{repo.Add(rig.Model{Name: "throws", Size: rig.GiB, Fault: rig.ThrowAtLoad}), http.StatusServiceUnavailable, []string{"was told to throw", "model.py", "Fix that"}},
		{repo.Add(rig.Model{Name: "throws-early", Fault: rig.ThrowAtImport}), http.StatusServiceUnavailable, []string{"was told to throw", "Fix that"}},
		{repo.Add(rig.Model{Name: "huge", Size: 9 * rig.GiB}), http.StatusInsufficientStorage, []string{"can never fit", "it needs", "free", "larger device"}},
		{repo.Add(rig.Model{Name: "hangs", Size: rig.GiB, Fault: rig.HangAtLoad}), http.StatusServiceUnavailable, []string{"had not loaded after 3s", "timeouts.load"}},
	}
	berth := rig.StartBerth(t, rig.BerthOptions{Repository: repo.Dir, GPUs: gpus, FastLoads: true,
		Config: "models: [{name: hangs, timeouts: {load: 3s}}]"})
	berth.MustInfer(good)
	stop := rig.Traffic(t, 1, berth.Calls(good))

	for _, c := range cases {
		t.Run(c.model.Name, func(t *testing.T) {
			berth := berth.For(t)
			berth.Refuses(c.model, c.status, c.phrases...)
			if reply := berth.Get("/v2/models/" + c.model.Name + "/ready"); reply.Status == http.StatusOK {
				t.Error("it is shown as ready")
			}
		})
	}
	rig.Eventually(t, "the hung load's memory to come back", func() bool { return len(gpus.Holding("hangs")) == 0 })
	berth.MustInfer(good)
	stop()

	// Mended, they serve with no call and no restart.
	for _, name := range []string{"broken", "throws", "hangs"} {
		mended := repo.Add(rig.Model{Name: name, Size: rig.GiB})
		rig.Eventually(t, name+" to be ready", func() bool { return berth.Model(name).Ready })
		if name != "hangs" { // whose deadline is too short for a loaded machine
			berth.MustInfer(mended)
		}
	}
	berth.AwaitTrueLedger()
	if refused := gpus.Refusals(); len(refused) > 0 {
		t.Errorf("loads ran out of memory: %+v", refused)
	}
}

func TestABadStartIsExplained(t *testing.T) {
	t.Parallel()
	repo := rig.NewRepository(t, rig.Model{Name: "good"})
	port, missing := rig.Listen(t).Addr().String(), filepath.Join(t.TempDir(), "missing")

	for name, c := range map[string]struct {
		options rig.BerthOptions
		phrases []string
	}{
		"missing repository": {rig.BerthOptions{Args: []string{"--models", missing}}, []string{missing, "--models"}},
		"HTTP port in use":   {rig.BerthOptions{Args: []string{"--http", port}}, []string{port, "in use", "--http"}},
		"gRPC port in use":   {rig.BerthOptions{Args: []string{"--grpc", port}}, []string{port, "in use", "--grpc"}},
		"unknown key":        {rig.BerthOptions{Config: "timeouts: {cold_wiat: 1m}"}, []string{"berth.yaml", "cold_wiat", "cold_wait"}},
		"mistyped key":       {rig.BerthOptions{Config: "models: [{name: good, memory: lots}]"}, []string{"berth.yaml", "memory", "lots", "GiB"}},
		"bad Triton flag":    {rig.BerthOptions{Config: "triton: {args: [--no-such-flag]}"}, []string{"no-such-flag"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Repository = repo.Dir
			berth := rig.NewBerth(t, c.options)
			berth.Launch()
			if status := berth.Wait(); status <= 0 {
				t.Errorf("berth ended with status %d", status)
			}
			rig.Mentions(t, berth.Log(), c.phrases...)
		})
	}
}

func TestAnEmptyRepositoryIsExplainedAndMayFill(t *testing.T) {
	t.Parallel()
	repo := rig.NewRepository(t)
	berth := rig.StartBerth(t, rig.BerthOptions{Repository: repo.Dir, FastLoads: true})
	rig.Mentions(t, berth.Log(), "nothing to serve", repo.Dir)

	late := rig.Model{Name: "late"}
	berth.Refuses(late, http.StatusNotFound, "Request for unknown model", "repository is empty")
	berth.MustInfer(repo.Add(late))
	if state := berth.Model(late.Name).State; state != api.ModelReady {
		t.Errorf("it is %s", state)
	}
}
