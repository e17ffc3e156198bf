//go:build linux

package scheduler_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

const richConfig = `
dynamic_batching { max_queue_delay_microseconds: 100 preferred_batch_size: 2 priority_levels: 2 default_priority_level: 1 }
parameters { key: "greeting" value { string_value: "hello \"you\"" } }
version_policy { specific { versions: 1 } }
metric_tags { key: "team" value: "search" }
instance_group { name: "fast" count: 2 kind: KIND_GPU gpus: 0 rate_limiter { resources { name: "R" count: 4 } priority: 2 } }
instance_group { name: "spare" kind: KIND_CPU }
`

func configOf(triton *rig.Triton, m rig.Model) (config map[string]any) {
	triton.GetJSON("/v2/models/"+m.Name+"/config", &config)
	return config
}

func TestPinningChangesTheGPUAndNothingElse(t *testing.T) {
	s := newSite(t, 8, 8, 16)
	model := s.repo.Add(rig.Model{Name: "rich", Size: GiB, MaxBatch: 4, Versions: []int{1, 2}, Config: richConfig})
	triton, attached := s.triton()
	triton.Load(model.Name)
	want := configOf(triton, model)
	want["instance_group"].([]any)[0].(map[string]any)["gpus"] = []any{2.0}
	triton.Unload(model.Name)
	s.awaitHolding(model)

	s.start(attached)
	s.use(model)
	s.holds(model, 2, 2)
	if diff := cmp.Diff(want, configOf(triton, model)); diff != "" {
		t.Errorf("the config differs from Triton's own (-want +got):\n%s", diff)
	}
	s.AwaitTrueLedger()
}

func TestAModelThatIgnoresItsDeviceIsFoundOut(t *testing.T) {
	t.Parallel()
	for _, mode := range []rig.SMIMode{rig.SMIWorks, rig.SMINoProcesses} {
		t.Run(string(mode), func(t *testing.T) {
			s := newSite(t, 8, 16)
			s.gpus.SetSMI(mode)
			stray, other := s.repo.Add(rig.Model{Name: "stray", Size: 5 * GiB, IgnoreDevice: true}), s.add("other", 5)
			_, attached := s.triton()
			s.start(attached + noStay)
			s.use(stray)
			s.AwaitTrueLedger()
			s.warns(stray, "ignored its device", s.gpus.UUID(0))

			// The next time, room is made where it will really land.
			s.loadOn(other, 0)
			s.holds(stray)
			if device := s.MustInfer(stray).Header.Get("Berth-Device"); device != s.gpus.UUID(0) {
				t.Errorf("it is said to run on %s", device)
			}
			s.AwaitTrueLedger()
		})
	}
}

func TestARepositoryThatBerthCannotRead(t *testing.T) {
	s := newSite(t, 8, 16)
	model := s.repo.Add(rig.Model{Name: "remote", Size: 2 * GiB, MaxBatch: 4, Config: "dynamic_batching { max_queue_delay_microseconds: 77 }"})
	a, b := s.add("a", 1), s.add("b", 1)
	both := s.repo.Add(rig.Ensemble("both", a, b))
	triton, attached := s.triton()
	s.Berth = rig.StartBerth(t, rig.BerthOptions{GPUs: s.gpus, Config: attached})
	if m := s.Model(model.Name); !m.Ready || m.State != api.ModelCold {
		t.Errorf("a model of the index is shown as %+v", m)
	}

	// The first load reveals its config, and from then on it takes one GPU.
	s.use(model)
	s.awaitOneCopy(model)
	s.Evict(model.Name)
	before := len(s.gpus.LoadsOf(model.Name))
	s.Restart()
	s.use(model)
	s.loaded(model, before+1)
	s.holds(model, 1)
	rig.Mentions(t, triton.Get("/v2/models/remote/config").Body, `"max_queue_delay_microseconds":77`)

	s.use(both, s.add("late", 1))
	s.Refuses(rig.Model{Name: "nobody"}, http.StatusNotFound, "Request for unknown model")
	s.AwaitTrueLedger()
}

func TestAServerOfADeclaredSize(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	a, b := s.add("a", 5), s.add("b", 5)
	triton, _ := s.triton()
	s.Berth = rig.StartBerth(t, rig.BerthOptions{Config: noStay + "models: [{name: a, memory: 5GiB}, {name: b, memory: 5GiB}]\n" +
		fmt.Sprintf("servers: [{name: far, http: %q, grpc: %q, memory: 8GiB}]", triton.HTTP, triton.GRPC)})
	s.use(a, b)
	s.holds(a)
	if d := s.Devices()[0]; d.FreeBytes != nil || d.Ledger.ModelBytes != 5*GiB {
		t.Errorf("its device is shown as %+v", d)
	}
}

// An ordinary Python writes bytecode beside a model as it loads. Triton takes that for a
// change, and at an ensemble's load puts the part on every GPU.
func TestPlacementIsCheckedAfterAnEnsembleLoads(t *testing.T) {
	s := newSite(t, 8, 16)
	part := s.add("part", 2)
	whole := s.repo.Add(rig.Ensemble("whole", part))
	_, attached := s.triton()
	s.start(attached)
	s.use(part)
	s.repo.Write("part/1/__pycache__/model.cpython-312.pyc", "bytecode")
	s.use(whole)
	s.awaitOneCopy(part)
	s.AwaitTrueLedger()
	s.use(whole)
}

// Triton's load of an ensemble also loads its changed parts anew, with no regard for room or devices.
func TestAnEnsembleWaitsForItsPartsUpdate(t *testing.T) {
	rig.Long(t)
	onBothKindsOfServer(t, []int64{2, 8}, func(s *site, servers string) {
		part, slow := s.add("part", 5), s.repo.Add(rig.Model{Name: "slow", Size: GiB, LoadDelay: time.Second})
		whole := s.repo.Add(rig.Ensemble("whole", part, slow))
		s.start(servers)
		s.use(part)
		wait := s.begin(whole, 0)
		rig.Eventually(s.t, "the other part to load", func() bool { return len(s.gpus.LoadsOf(slow.Name)) > 0 })
		part.Config = "# touched"
		s.repo.Add(part)
		wait()
		s.AwaitTrueLedger()
	})
}

func TestAnEnsembleLoadsOnAPartWhoseUpdateIsBroken(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	part := s.add("part", 1)
	whole := s.repo.Add(rig.Ensemble("whole", part))
	s.start("")
	s.use(part)
	s.repo.Add(rig.Model{Name: part.Name, Size: GiB, Fault: rig.ThrowAtLoad})
	s.AwaitEvent(api.EventFailure, part.Name, "was told to throw")
	s.use(whole, part)
}
