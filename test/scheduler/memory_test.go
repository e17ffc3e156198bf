//go:build linux

package scheduler_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

func TestIdleModelsLeaveWhenTheReserveIsEaten(t *testing.T) {
	s := newSite(t, 12)
	pinned, first, second := s.add("pinned", 1), s.add("first", 2), s.add("second", 2)
	grower := s.repo.Add(rig.Model{Name: "grower", Size: GiB, Grow: 2 * GiB, GrowLimit: 4 * GiB})
	s.start("scheduler: {reserve: 1GiB}\nmodels: [{name: pinned, pinned: true}, {name: second, priority: 1}, {name: grower, priority: 2}]")
	for _, m := range []rig.Model{pinned, first, second, grower} {
		s.Load(m.Name, "")
	}

	s.gpus.SetOther(0, 5*GiB+512*MiB)
	s.AwaitEvent(api.EventEviction, first.Name, "reserve")
	s.holds(second, 0)

	s.use(grower)
	s.AwaitEvent(api.EventEviction, second.Name, "reserve")
	s.use(grower)
	s.holds(pinned, 0)
}

func TestARequestThatRunsOutOfMemoryMakesIdleModelsLeave(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	s.mayRunOut = true
	idle := s.add("idle", 3)
	grower := s.repo.Add(rig.Model{Name: "grower", Size: 2 * GiB, Grow: 4 * GiB})
	s.start("")
	s.use(idle)
	_, _ = s.Infer(grower) // nothing could have foretold this one
	s.use(grower)
	s.holds(idle)
	s.AwaitTrueLedger()
}

func TestALoadWaitsForItsVictimsMemory(t *testing.T) {
	s := newSite(t, 8)
	slow := s.repo.Add(rig.Model{Name: "slow", Size: 5 * GiB, UnloadDelay: 2 * time.Second})
	next := s.add("next", 5)
	s.start(noStay)
	s.use(slow)
	wait := s.begin(next, 0)
	s.await(slow, "to unload", func(m api.Model) bool { return m.State != api.ModelReady })

	// A load during its own unload would be a hidden second copy.
	s.use(slow)
	wait()
	s.AwaitTrueLedger()
	s.holds(slow, 0)
}

func TestALeakIsBookedAndPastTheLimitRestartsTheServer(t *testing.T) {
	t.Parallel()
	for _, mode := range []rig.SMIMode{rig.SMIWorks, rig.SMINoProcesses} {
		t.Run(string(mode), func(t *testing.T) {
			s := newSite(t, 16)
			s.gpus.SetSMI(mode)
			steady := s.add("steady", 1)
			leaky := s.repo.Add(rig.Model{Name: "leaky", Size: 2 * GiB, Leak: GiB})
			s.start("scheduler: {leak_limit: 1500MiB}")
			s.use(steady, leaky)
			before := s.Tritons()
			s.Evict(leaky.Name)
			s.AwaitTrueLedger()
			if event, ledger := s.AwaitEvent(api.EventLeak, leaky.Name, ""), s.Devices()[0].Ledger; event.Bytes != GiB || ledger.LeakedBytes != GiB {
				t.Errorf("a leak of 1 GiB is reported as %+v, and booked as %+v", event, ledger)
			}

			stop := rig.Traffic(t, 2, s.Calls(steady))
			s.use(leaky)
			s.Evict(leaky.Name)
			s.AwaitEvent(api.EventServerDown, "", "leak_limit")
			s.use(steady)
			stop()
			s.AwaitTrueLedger()
			if used := s.gpus.Used(0); used != GiB || slices.Equal(s.Tritons(), before) {
				t.Errorf("Triton %v holds %d MiB, want a new one with 1 GiB", s.Tritons(), used/MiB)
			}
		})
	}
}

func TestWithoutNvidiaSMIBerthWorksFromItsLedger(t *testing.T) {
	rig.Long(t)
	t.Parallel()
	for _, mode := range []rig.SMIMode{rig.SMIFails, rig.SMIHangs} {
		t.Run(string(mode), func(t *testing.T) {
			s := newSite(t, 12)
			s.gpus.SetOther(0, 4*GiB)
			first, second := s.add("first", 5), s.add("second", 5)
			s.start(noStay)
			s.Load(first.Name, "")

			s.gpus.SetSMI(mode)
			rig.Eventually(t, "free memory to be unknown", func() bool { return s.Devices()[0].FreeBytes == nil })
			rig.Mentions(t, s.Devices()[0].Note, "unknown", "ledger")
			s.use(first, second)
			s.holds(first)

			s.gpus.SetSMI(rig.SMIWorks)
			rig.Eventually(t, "free memory to be known", func() bool { return s.Devices()[0].FreeBytes != nil })
			s.use(first)
			s.AwaitTrueLedger()
			if ledger := s.Devices()[0].Ledger; ledger.LeakedBytes != 0 || ledger.OtherBytes != 4*GiB {
				t.Errorf("afterwards the ledger is %+v", ledger)
			}
		})
	}
}

func TestNoLoadStartsWhileTheHostIsOutOfRAM(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	model := s.add("model", 1)
	s.start("scheduler: {host_reserve: 900TiB}")
	s.Refuses(model, http.StatusServiceUnavailable, "RAM", "host_reserve")
	s.loaded(model, 0)
}

func TestCPUDevices(t *testing.T) {
	t.Parallel()
	const resident = 250 * MiB
	s := &site{t: t, repo: rig.NewRepository(t)}
	var models []rig.Model
	for _, name := range []string{"a", "b", "c"} {
		models = append(models, s.repo.Add(rig.Model{Name: name, Size: resident, Resident: resident, Config: "instance_group { kind: KIND_GPU }"}))
	}
	huge := s.add("huge", 1)
	s.Berth = rig.StartBerth(t, rig.BerthOptions{Repository: s.repo.Dir, FastLoads: true, Config: noStay,
		Args: []string{"--cpu-devices", "2", "--cpu-memory", "512MiB"}})

	a, b := s.MustInfer(models[0]), s.MustInfer(models[1])
	if device := a.Header.Get("Berth-Device"); device == b.Header.Get("Berth-Device") || len(s.Tritons()) != 2 {
		t.Errorf("both models are on %s, and the Tritons are %v", device, s.Tritons())
	}
	s.Load(models[2].Name, "")
	devices := s.Devices()
	if len(devices) != 2 {
		t.Errorf("the devices are %+v, want two", devices)
	}
	for _, d := range devices {
		if d.Vendor != "cpu" || *d.TotalBytes != 512*MiB || len(d.Replicas) != 1 || d.Ledger.LeakedBytes != 0 {
			t.Errorf("a device is shown as %+v, want a CPU device with one model", d)
		}
	}
	// Its worker's interpreter comes on top.
	if m := s.Model(models[2].Name); m.FootprintSource != api.Measured || m.FootprintBytes < resident || m.FootprintBytes > resident+64*MiB {
		t.Errorf("250 MiB of RAM are %s as %d MiB", m.FootprintSource, m.FootprintBytes/MiB)
	}
	s.Refuses(huge, http.StatusInsufficientStorage, "can never fit")
}
