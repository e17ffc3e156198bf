//go:build linux

package scheduler_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

const (
	MiB = rig.MiB
	GiB = rig.GiB

	noStay = "scheduler: {min_stay: 0s}\n"
)

// site is a Berth with its GPUs and its repository. Unless mayRunOut is set, no
// claim for memory may have been refused when the test ends.
type site struct {
	*rig.Berth
	t         *testing.T
	gpus      *rig.GPUs
	repo      *rig.Repository
	mayRunOut bool
}

// newSite has GPUs of these sizes in GiB, and no Berth yet. It makes the test parallel.
func newSite(t *testing.T, sizes ...int64) *site {
	t.Helper()
	t.Parallel()
	var gpus []rig.GPU
	for _, size := range sizes {
		gpus = append(gpus, rig.GPU{Total: size * GiB})
	}
	s := &site{t: t, gpus: rig.NewGPUs(t, gpus...), repo: rig.NewRepository(t)}
	t.Cleanup(func() {
		if refused := s.gpus.Refusals(); len(refused) > 0 && !s.mayRunOut {
			t.Errorf("memory ran out: %+v\n%s", refused, s.Log())
		}
	})
	return s
}

// onBothKindsOfServer runs a test with a managed Triton for each GPU, and with one attached Triton for all.
func onBothKindsOfServer(t *testing.T, sizes []int64, test func(s *site, servers string)) {
	t.Parallel()
	t.Run("managed", func(t *testing.T) { test(newSite(t, sizes...), "") })
	t.Run("attached", func(t *testing.T) {
		s := newSite(t, sizes...)
		_, attached := s.triton()
		test(s, attached)
	})
}

func (s *site) start(config string) {
	s.t.Helper()
	s.Berth = rig.StartBerth(s.t, rig.BerthOptions{Repository: s.repo.Dir, GPUs: s.gpus, FastLoads: true, Config: config})
}

// triton starts a server that has all the GPUs, and returns the config that attaches it.
func (s *site) triton() (*rig.Triton, string) {
	s.t.Helper()
	triton := rig.StartTriton(s.t, rig.TritonOptions{Repository: s.repo.Dir, GPUs: s.gpus, Explicit: true, FastLoads: true})
	return triton, fmt.Sprintf("servers: [{name: a, http: %q, grpc: %q, devices: local}]\n", triton.HTTP, triton.GRPC)
}

// add writes a plain model of a size in GiB.
func (s *site) add(name string, size int64) rig.Model {
	s.t.Helper()
	return s.repo.Add(rig.Model{Name: name, Size: size * GiB})
}

func (s *site) use(models ...rig.Model) {
	s.t.Helper()
	for _, m := range models {
		s.MustInfer(m)
	}
}

func (s *site) loadOn(m rig.Model, gpu int) {
	s.t.Helper()
	s.Load(m.Name, fmt.Sprintf(`{"device": %q}`, s.gpus.UUID(gpu)))
}

// holds checks which GPUs really have the model's instances.
func (s *site) holds(m rig.Model, gpus ...int) {
	s.t.Helper()
	if got := s.gpus.Holding(m.Name); !slices.Equal(got, gpus) {
		s.t.Errorf("%s is on GPUs %v, want %v", m.Name, got, gpus)
	}
}

func (s *site) awaitHolding(m rig.Model, gpus ...int) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("%s to be on GPUs %v", m.Name, gpus), func() bool { return slices.Equal(s.gpus.Holding(m.Name), gpus) })
}

func (s *site) awaitOneCopy(m rig.Model) {
	s.t.Helper()
	rig.Eventually(s.t, "one copy of "+m.Name+" to be left", func() bool { return len(s.gpus.Holding(m.Name)) == 1 })
}

func (s *site) await(m rig.Model, what string, condition func(api.Model) bool) {
	s.t.Helper()
	rig.Eventually(s.t, m.Name+" "+what, func() bool { return condition(s.Model(m.Name)) })
}

func (s *site) loaded(m rig.Model, times int) {
	s.t.Helper()
	if got := len(s.gpus.LoadsOf(m.Name)); got != times {
		s.t.Errorf("%s was loaded %d times, want %d", m.Name, got, times)
	}
}

func (s *site) footprint(m rig.Model, source api.Source, truth int64) {
	s.t.Helper()
	if got := s.Model(m.Name); got.FootprintSource != source || !rig.Near(got.FootprintBytes, truth) {
		s.t.Errorf("%s is %s at %d MiB, want %s at %d", m.Name, got.FootprintSource, got.FootprintBytes/MiB, source, truth/MiB)
	}
}

func (s *site) warns(m rig.Model, phrases ...string) {
	s.t.Helper()
	rig.Mentions(s.t, strings.Join(s.Model(m.Name).Warnings, "\n"), phrases...)
}

// begin sends a request that takes the model a while. It must have succeeded when wait returns.
func (s *site) begin(m rig.Model, takes time.Duration) (wait func()) {
	request := rig.Request{Model: m, Input: []int64{4}, Parameters: map[string]any{"delay_ms": takes.Milliseconds()}}
	done := make(chan error, 1)
	go func() {
		answer, err := s.Send(context.Background(), request)
		if err == nil && !slices.Equal(answer.Output, m.Want(4)) {
			err = fmt.Errorf("it answered %v", answer.Output)
		}
		done <- err
	}()
	return func() {
		s.t.Helper()
		if err := <-done; err != nil {
			s.t.Errorf("a request for %s: %v", m.Name, err)
		}
	}
}

func (s *site) drain(gpu int, undo bool) {
	s.t.Helper()
	s.PostJSON("/admin/v1/devices/"+s.gpus.UUID(gpu)+"/drain", fmt.Sprintf(`{"undo": %t}`, undo), nil)
}

// run runs a berth command, which must succeed.
func (s *site) run(args ...string) string {
	s.t.Helper()
	var stderr strings.Builder
	cmd := s.Command(args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("berth %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(output)
}

func inFlight(m api.Model) bool { return m.InFlight > 0 }

func cold(m api.Model) bool { return m.State == api.ModelCold }

func revised(m rig.Model) rig.Model {
	m.Revision++
	return m
}
