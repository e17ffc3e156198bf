//go:build linux

package scheduler_test

import (
	"testing"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

// The model hangs of itself, since a test cannot remove a file between Berth's look and Triton's.
func TestALoadThatHangsOnMissingFilesDoesNotWaitOutItsDeadline(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	model := s.repo.Add(rig.Model{Name: "model", Size: GiB, Fault: rig.HangAtImport})
	s.start("")
	answered := make(chan error, 1)
	go func() { answered <- s.Calls(model)() }()
	s.AwaitEvent(api.EventLoading, model.Name, "")
	s.repo.Remove("model/1/model.py")
	s.AwaitEvent(api.EventFailure, model.Name, "model.py")

	model.Fault = ""
	s.repo.Add(model)
	rig.Check(t, <-answered)
	s.AwaitEvent(api.EventWarning, model.Name, "went missing")
	s.AwaitTrueLedger()
}
