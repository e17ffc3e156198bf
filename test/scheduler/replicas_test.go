//go:build linux

package scheduler_test

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

func TestReplicasFollowTheQueue(t *testing.T) {
	onBothKindsOfServer(t, []int64{8, 8, 8}, func(s *site, servers string) {
		model := s.repo.Add(rig.Model{Name: "model", Size: GiB, InferDelay: 100 * time.Millisecond})
		s.start(servers + "scheduler: {scale_up_after: 300ms, scale_down_after: 1s}\nmodels: [{name: model, max_replicas: 2}]")
		stop := rig.Traffic(s.t, 8, s.Calls(model))
		s.awaitHolding(model, 0, 1)
		rig.Eventually(s.t, "the second replica to serve", func() bool { return s.MustInfer(model).GPU == s.gpus.UUID(1) })
		s.use(model, model, model) // long enough for a third, were it allowed
		stop()

		s.awaitOneCopy(model)
		s.AwaitTrueLedger()
		s.loaded(model, 2)
	})
}

func TestMinReplicasAreSpreadAndTheLeastBusyIsPicked(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 16, 8)
	model := s.add("model", 1)
	s.start("scheduler: {scale_down_after: 100ms}\nmodels: [{name: model, min_replicas: 2}]")
	s.awaitHolding(model, 0, 1)
	s.AwaitTrueLedger()

	wait := s.begin(model, 3*time.Second)
	s.await(model, "to run", inFlight)
	replicas := s.Model(model.Name).Replicas
	idle := replicas[slices.IndexFunc(replicas, func(r api.Replica) bool { return r.InFlight == 0 })].Device
	for range 6 {
		if gpu := s.MustInfer(model).GPU; gpu != idle && s.Model(model.Name).InFlight > 0 {
			t.Error("a request went to the busy replica")
		}
	}
	wait()
	s.holds(model, 0, 1)
}

func TestPackFillsOneDeviceBeforeTheNext(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 16, 8)
	a, b, c := s.add("a", 3), s.add("b", 3), s.add("c", 3)
	s.start("scheduler: {strategy: pack}")
	s.use(a, b, c)
	s.holds(a, 1)
	s.holds(b, 1)
	s.holds(c, 0)
}

func TestLoadsOnDifferentDevicesRunSideBySide(t *testing.T) {
	rig.Long(t)
	onBothKindsOfServer(t, []int64{8, 8}, func(s *site, servers string) {
		endless := s.repo.Add(rig.Model{Name: "endless", Size: GiB, Fault: rig.HangAtLoad})
		quick := s.add("quick", 1)
		s.start(servers)
		go func() { _, _ = s.Infer(endless) }()
		s.awaitHolding(endless, 0)
		s.use(quick)
		s.holds(quick, 1)
		if state := s.Model(endless.Name).State; state != api.ModelLoading {
			s.t.Errorf("the other model is %s", state)
		}
	})
}
