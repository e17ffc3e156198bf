//go:build linux

package scheduler_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

func TestSeveralRepositoriesAreWatched(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	old, more := s.add("old", 1), rig.NewRepository(t)
	s.Berth = rig.StartBerth(t, rig.BerthOptions{Repository: s.repo.Dir, GPUs: s.gpus, FastLoads: true, Args: []string{"--models", more.Dir}})
	s.use(old, s.add("new", 1))

	unasked := more.Add(rig.Model{Name: "unasked", Size: GiB})
	rig.Eventually(t, "the new model to be listed", func() bool { return len(s.Models()) == 3 })
	s.use(unasked)

	s.repo.Remove(old.Name)
	s.awaitHolding(old)
	s.Refuses(old, http.StatusNotFound, "Request for unknown model")
	s.AwaitTrueLedger()
	if bytecode, _ := filepath.Glob(s.repo.Dir + "/*/*/__pycache__"); len(bytecode) > 0 {
		t.Errorf("serving wrote %v", bytecode)
	}
}

// rollOut replaces old's files under traffic, of which every request must get the old answer or the new.
func (s *site) rollOut(old, updated rig.Model, write func()) {
	s.t.Helper()
	ask := func() (isNew bool, err error) {
		answer, err := s.Send(s.t.Context(), rig.Request{Model: old, Input: []int64{1}})
		if isNew = slices.Equal(answer.Output, updated.Want(1)); err == nil && !isNew && !slices.Equal(answer.Output, old.Want(1)) {
			err = fmt.Errorf("it answered %v", answer.Output)
		}
		return isNew, err
	}
	s.use(old)
	stop := rig.Traffic(s.t, 3, func() error { _, err := ask(); return err })
	write()
	inARow := 0
	rig.Eventually(s.t, "the new files to answer", func() bool {
		isNew, err := ask()
		rig.Check(s.t, err)
		if inARow++; !isNew {
			inARow = 0
		}
		return inARow == 20
	})
	stop()
	s.AwaitTrueLedger()
}

func TestChangedFilesRollOutWithNoFailedRequest(t *testing.T) {
	onBothKindsOfServer(t, []int64{8, 8}, func(s *site, servers string) {
		model := s.add("model", 1)
		s.start(servers)
		s.Load(model.Name, `{"replicas": 2}`)
		updated := revised(model)
		updated.Size = 2 * GiB
		s.rollOut(model, updated, func() { s.repo.Add(updated) })
		s.holds(model, 0, 1)
		s.footprint(model, api.Measured, 2*GiB)
	})
}

func TestARollOutWithNoRoomForTwoCopies(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	model := s.add("model", 5)
	s.start("")
	s.rollOut(model, revised(model), func() { s.repo.Add(revised(model)) })
}

func TestARollOutOfAnEnsemblesPart(t *testing.T) {
	rig.Long(t)
	onBothKindsOfServer(t, []int64{8, 8}, func(s *site, servers string) {
		a, b := s.add("a", 1), s.add("b", 1)
		whole := s.repo.Add(rig.Ensemble("whole", a, b))
		s.start(servers)
		s.rollOut(whole, rig.Ensemble("whole", revised(a), b), func() { s.repo.Add(revised(a)) })
		s.holds(a, 0)
		s.loaded(b, 1)
	})
}

func TestABrokenUpdateLeavesTheOldOneServing(t *testing.T) {
	s := newSite(t, 8)
	model := s.add("model", 1)
	whole := s.repo.Add(rig.Ensemble("whole", model))
	s.start("")
	s.use(model, whole)
	stops := []func(){rig.Traffic(t, 1, s.Calls(model)), rig.Traffic(t, 1, s.Calls(whole))}

	s.repo.Write("model/config.pbtxt", "max_batch_size: many")
	s.AwaitEvent(api.EventFailure, model.Name, "config.pbtxt:1")
	s.use(model, whole)

	broken := revised(model)
	broken.Fault = rig.ThrowAtLoad
	s.repo.Add(broken)
	s.AwaitEvent(api.EventFailure, model.Name, "was told to throw")
	s.use(model, whole)
	if m := s.Model(model.Name); !m.Ready || m.Error == "" {
		t.Errorf("it is shown as %+v, want it ready and with the error", m)
	}
	for _, stop := range stops {
		stop()
	}
	mended := revised(revised(model))
	s.rollOut(model, mended, func() { s.repo.Add(mended) })
}

func TestABrokenUpdateOfAnEnsembleLeavesTheOldOneServing(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	part := s.add("part", 1)
	whole := s.repo.Add(rig.Ensemble("whole", part))
	s.start("")
	s.use(whole)
	stop := rig.Traffic(t, 2, s.Calls(whole))
	broken := whole
	broken.Config = `output { name: "NOWHERE" data_type: TYPE_INT64 dims: 1 }`
	s.repo.Add(broken)
	s.AwaitEvent(api.EventFailure, whole.Name, "NOWHERE")
	s.use(whole)
	stop()
}

func TestAnUpdateThatDoesNotFitLeavesTheOldOneServing(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	model, pinned := s.add("model", 2), s.add("pinned", 3)
	s.start("models: [{name: pinned, pinned: true}]")
	s.use(model, pinned)

	updated := revised(model)
	updated.Size = 9 * GiB
	s.repo.Add(updated)
	s.AwaitEvent(api.EventFailure, model.Name, "can never fit")
	s.use(model)
	rig.Mentions(t, s.Model(model.Name).Error, "can never fit")

	updated.Size = 6 * GiB
	s.repo.Add(updated)
	s.AwaitEvent(api.EventFailure, model.Name, "no room")
	s.rollOut(model, updated, func() { s.Unload(pinned.Name) })
}

// Triton's load returns while the copy that it has replaced still holds its memory.
func TestAnOldCopyThatIsSlowToLeave(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	model := s.repo.Add(rig.Model{Name: "model", Size: 3 * GiB, UnloadDelay: 8 * time.Second})
	large := s.add("large", 4)
	s.start("models: [{name: model, pinned: true}]")
	s.use(model)
	s.repo.Add(rig.Model{Name: model.Name, Size: 3 * GiB, Revision: 1})
	s.AwaitEvent(api.EventLoad, model.Name, "changed")

	s.use(large)
	s.AwaitTrueLedger()
	s.footprint(model, api.Measured, 3*GiB)
}

func TestAnUpdateThatHangsLeavesTheOldOneServing(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	model := s.add("model", 1)
	s.start("")
	s.use(model)
	stop := rig.Traffic(t, 1, s.Calls(model))
	configure := func(load string) {
		reloads := strings.Count(s.Log(), "reloaded the models")
		s.WriteConfig("models: [{name: model, timeouts: {load: " + load + "}}]")
		s.Signal(syscall.SIGHUP)
		rig.Eventually(t, "the config to be read", func() bool { return strings.Count(s.Log(), "reloaded the models") > reloads })
	}

	configure("1s")
	broken := revised(model)
	broken.Fault = rig.HangAtLoad
	s.repo.Add(broken)
	s.AwaitEvent(api.EventFailure, model.Name, "timeouts.load")
	s.use(s.add("other", 1), model)
	stop()

	configure("10m")
	mended := revised(revised(model))
	s.rollOut(model, mended, func() { s.repo.Add(mended) })
}

func TestANewVersionRollsOut(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	model := s.add("model", 1)
	updated := model
	updated.Versions = []int{1, 2}
	draft := rig.NewRepository(t, updated)
	s.start("")
	s.rollOut(model, updated, func() { rig.Check(t, os.Rename(draft.Dir+"/model/2", s.repo.Dir+"/model/2")) })
	s.holds(model, 0)
}
