//go:build linux

package models

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

var model = rig.Model{Name: "model", Size: rig.GiB}

func TestAnyChangeTakesEffect(t *testing.T) {
	for _, kind := range []string{"managed", "attached"} {
		t.Run(kind, func(t *testing.T) {
			s := newSite(t)
			second, third := revised(model), revised(revised(model))
			older, newer := release(t, model), release(t, second)
			s.link("model", older)
			if kind == "attached" {
				s.start(s.attach())
			} else {
				s.start("")
			}
			first := s.awaitAnswer(model)
			s.link("model", newer)
			if s.awaitAnswer(second) == first {
				t.Error("files of equal size and time kept the revision")
			}
			s.link("model", older)
			if again := s.awaitAnswer(model); again != first {
				t.Errorf("the first files are now revision %s, and were %s", again, first)
			}
			s.overwrite(third)
			last := s.awaitAnswer(third)
			rig.Mentions(t, s.berth("ps"), last[:8])
			rig.Mentions(t, s.berth("explain", "model"), last)
		})
	}
}

func TestABrokenReleaseFailsNoRequest(t *testing.T) {
	s := newSite(t, model).start("")
	good := s.awaitAnswer(model)
	stop := rig.Traffic(t, 2, s.Calls(model))
	broken := revised(model)
	broken.Fault = rig.ThrowAtLoad
	s.overwrite(broken)
	s.AwaitEvent(api.EventFailure, "model", "is rejected, and "+good+" serves in its place")
	s.Evict("model")
	s.MustInfer(model)
	stop()
	rig.Mentions(t, s.Get("/metrics").Body, `berth_model_rejected{model="model"`)
	rig.Mentions(t, s.berth("revisions", "model"), "rejected", "was told to throw", good+"  accepted")
	s.RefusesPost("/admin/v1/models/model/load", "", http.StatusBadRequest, "was told to throw")

	// One that was never tried falls back at its first load, and so does one that can never fit.
	s.Kill()
	s.overwrite(revised(broken))
	s.Restart()
	s.awaitRevision("model", api.RevisionCandidate)
	s.MustInfer(model)
	s.awaitRevision("model", api.RevisionRejected)
	s.Evict("model")
	s.repo.Add(rig.Model{Name: "model", Size: 20 * rig.GiB})
	s.awaitRevision("model", api.RevisionCandidate)
	rig.Eventually(t, "the large revision", func() bool { return s.Model("model").FootprintBytes > 20*rig.GiB })
	if m := s.Model("model"); !m.Ready || m.State != api.ModelCold {
		t.Errorf("a model with a revision to fall back to is %+v", m)
	}
	s.MustInfer(model)
	rig.Mentions(t, s.Model("model").Error, "can never fit")
}

func TestRollback(t *testing.T) {
	s := newSite(t, model).start("updates: {mode: manual}")
	first, second := s.awaitAnswer(model), revised(model)
	s.overwrite(second)
	s.awaitRevision("model", api.RevisionPending)
	s.Evict("model")
	s.MustInfer(model)
	s.Load("model", "")
	s.MustInfer(second)

	rig.Mentions(t, s.berth("rollback", "model"), "serves revision "+first)
	s.MustInfer(model)
	s.Restart()
	s.MustInfer(model)
	if list := s.Revisions("model"); len(list) != 2 || list[0].Serving || !list[1].Serving {
		t.Errorf("its revisions are %+v", list)
	}
	s.RefusesPost("/admin/v1/models/model/rollback", `{"revision": "zz"}`, http.StatusBadRequest,
		"berth revisions model")
	s.overwrite(revised(second))
	s.Load("model", "")
	s.MustInfer(revised(second))
}

func TestAHalfCopiedFileIsNeverServed(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"warm", "cold"} {
		s.script(name, `self.size = os.path.getsize(here + "/weights")`, "self.size")
		s.repo.Write(name+"/1/weights", "123456")
	}
	s.start("")
	s.answers("cold", 6)
	s.Evict("cold")
	s.answers("warm", 6)

	var copies []*os.File
	for _, name := range []string{"warm", "cold", "new"} {
		rig.Check(t, os.MkdirAll(filepath.Join(s.repo.Dir, name, "1"), 0o755))
		file, err := os.Create(filepath.Join(s.repo.Dir, name, "1", "weights"))
		rig.Check(t, err)
		fmt.Fprint(file, "1234")
		copies = append(copies, file)
	}
	s.script("new", `self.size = os.path.getsize(here + "/weights")`, "self.size")
	answered := make(chan int)
	go func() { size, _ := s.ask("new"); answered <- size }()
	rig.Eventually(t, "the request to wait", func() bool {
		m := s.Model("new")
		return m.Waiting == 1 && m.Fetch != nil && strings.Contains(m.Fetch.WaitingFor, "still being written")
	})
	s.answers("cold", 6)
	s.RefusesPost("/admin/v1/models/warm/load", "", http.StatusBadRequest, "weights is still being written")
	s.answers("warm", 6)

	for _, file := range copies {
		fmt.Fprint(file, "5678")
		rig.Check(t, file.Close())
	}
	if size := <-answered; size != 8 {
		t.Errorf("the new model answered with %d of its 8 bytes", size)
	}
	rig.Eventually(t, "the whole file to be served", func() bool {
		size, err := s.ask("warm")
		if err != nil || size != 6 && size != 8 {
			t.Fatalf("it answered %d (%v)", size, err)
		}
		return size == 8
	})
}

func TestAModelReadsItsOwnRevisionWhileTheNextLoads(t *testing.T) {
	s := newSite(t, model)
	const atLoad = `self.folder = args["model_repository"]`
	const size = `os.path.getsize(%s + "/weights")`
	s.script("m", atLoad, strings.Join([]string{
		fmt.Sprintf(size, "here"), fmt.Sprintf(size, `self.folder + "/1"`), fmt.Sprintf(size, "pb.get_model_dir()"),
		`__import__("late").N`, `os.path.exists(os.path.abspath(here + "/../../model/config.pbtxt"))`,
	}, " + "))
	s.repo.Write("m/1/weights", "1")
	s.repo.Write("m/1/late.py", "N = 10")
	s.start("updates: {mode: manual}\nmodels: [{name: m, needs: [model]}]")
	s.Load("m", "")

	gate := filepath.Join(t.TempDir(), "gate")
	rig.Check(t, syscall.Mkfifo(gate, 0o600))
	s.script("m", fmt.Sprintf("raise ValueError(open(%q).read())", gate), "0")
	s.repo.Write("m/1/weights", "12")
	s.repo.Write("m/1/late.py", "N = 20")
	var loading sync.WaitGroup
	defer loading.Wait()
	loading.Go(func() { _, _ = s.Do(t.Context(), "POST", "/admin/v1/models/m/load", "") })
	var held *os.File
	rig.Eventually(t, "the next revision to be loading", func() bool {
		held, _ = os.OpenFile(gate, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return held != nil
	})
	defer held.Close()
	s.answers("m", 1+1+1+10+1)
}

func TestAModelsOwnFolderAndItsNeighbours(t *testing.T) {
	s := newSite(t, model)
	s.script("writer", `open(here + "/loads", "a").write("x")`, `os.path.getsize(here + "/loads")`)
	s.script("reader", "pass",
		`os.path.getsize(here + "/../../common/a") + os.path.getsize(os.path.abspath(here + "/../../b"))`)
	s.repo.Write("common/a", "123")
	s.repo.Write("b", "1234")
	s.link("dangling", "/nowhere")
	twins := rig.NewRepository(t, revised(model))
	s.Berth = rig.StartBerth(t, rig.BerthOptions{Repository: s.repo.Dir, FastLoads: true,
		Args: []string{"--models", twins.Dir}})

	s.answers("writer", 1)
	s.answers("reader", 7)
	s.MustInfer(model)
	rig.Mentions(t, fmt.Sprint(s.Model("model").Warnings), twins.Dir+"/model is ignored")
	s.repo.Remove("b")
	s.Load("writer", "")
	s.answers("writer", 1)
	s.Evict("writer")
	s.answers("writer", 2)
	if written, _ := filepath.Glob(s.repo.Dir + "/writer/1/*"); len(written) != 1 || len(s.Revisions("writer")) != 1 {
		t.Errorf("its folder has %q, and its revisions are %+v", written, s.Revisions("writer"))
	}
}

func TestAnAttachedServerServesWithoutItsIndex(t *testing.T) {
	rig.Long(t)
	other := rig.Model{Name: "other", Size: 7 * rig.GiB}
	s := newSite(t, model, other)
	config := s.attach()
	s.link("dangling", "/nowhere")
	s.start(config + "scheduler: {min_stay: 0s}")
	for _, m := range []rig.Model{model, other, model} {
		s.MustInfer(m)
	}
	s.Restart()
	s.AwaitEvent(api.EventAdoption, "model", "")
	rig.Mentions(t, s.Log(), "cannot list its model repository")
}

func TestAReleaseThatBreaksAnEnsembleIsRejected(t *testing.T) {
	rig.Long(t)
	whole := rig.Ensemble("whole", model)
	s := newSite(t, model, whole).start("")
	s.MustInfer(whole)
	stops := []func(){rig.Traffic(t, 2, s.Calls(whole)), rig.Traffic(t, 1, s.Calls(model))}
	config := rig.ReadFile(t, s.repo.Dir, "model", "config.pbtxt")

	s.repo.Write("model/config.pbtxt", strings.Replace(config, `"INPUT"`, `"RENAMED"`, 1))
	s.AwaitEvent(api.EventFailure, "model", `would break the ensemble whole, since it has no input "INPUT"`)
	s.repo.Write("model/config.pbtxt", strings.Replace(config, "dims: -1", "dims: [-1, 2]", 1))
	s.AwaitEvent(api.EventFailure, "model", `its input "INPUT" has the shape [-1 2], not [-1]`)
	stops[0]()
	stops[1]()
}

// declaring is a model whose tensors are not in its config.
const declaring = `
class TritonPythonModel:
    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "INPUT", "data_type": "TYPE_INT64", "dims": [-1, 2]})
        config.add_output({"name": "OUTPUT", "data_type": "TYPE_INT64", "dims": [-1]})
        return config

    def execute(self, requests):
        return []
`

func TestAMismatchThatOnlyTritonSeesIsRejectedToo(t *testing.T) {
	rig.Long(t)
	whole := rig.Ensemble("whole", model)
	s := newSite(t, model, whole).start("")
	s.MustInfer(whole)
	s.repo.Write("model/1/model.py", declaring)
	s.repo.Write("model/config.pbtxt", `backend: "python"`)
	s.AwaitEvent(api.EventFailure, "model", "it breaks the ensemble whole")
	s.MustInfer(whole)
	s.MustInfer(model)
}

func TestTwoStepsCanChangeTheTensorBetweenThem(t *testing.T) {
	rig.Long(t)
	first, second := rig.Model{Name: "first"}, rig.Model{Name: "second"}
	whole := rig.Ensemble("whole", first, second)
	s := newSite(t, first, second, whole)
	const input, output = 0, 1 // in the order of a config
	width := func(name string, nth int, dims string) {
		config := rig.ReadFile(t, s.repo.Dir, name, "config.pbtxt")
		at := regexp.MustCompile(`dims: -?\d+`).FindAllStringIndex(config, -1)[nth]
		s.repo.Write(name+"/config.pbtxt", config[:at[0]]+"dims: "+dims+config[at[1]:])
	}
	width("first", output, "7")
	width("second", input, "7")
	s.start("")
	s.Load("whole", "")

	width("first", output, "3")
	s.AwaitEvent(api.EventFailure, "first", `its output "OUTPUT" has the shape [3], not [7]`)
	width("second", input, "3")
	rig.Eventually(t, "both steps to serve their new revisions", func() bool {
		_, err := s.Infer(whole)
		return err == nil
	})
}

// Its first load runs beside its copy, and reads the original.
func TestALargeONNXModelOutlivesItsOriginal(t *testing.T) {
	s := newSite(t)
	const docString, size = 6<<3 | 2, 32 * rig.MiB // a field that changes no answer
	square := rig.ReadFile(t, "../../internal/embedded/proof/square/1/model.onnx") +
		string(binary.AppendUvarint([]byte{docString}, size)) + strings.Repeat("x", size)
	answers := func(want string) {
		t.Helper()
		rig.WantReply(t, s.Post("/v2/models/m/infer",
			`{"inputs": [{"name": "x", "datatype": "FP32", "shape": [3], "data": [1, 2, 3]}]}`), http.StatusOK, want)
	}
	s.repo.Write("m/1/model.onnx", square)
	s.Berth = rig.StartBerth(t, rig.BerthOptions{Repository: s.repo.Dir, Config: "updates: {settle: 0s}"})
	answers("[1.0,4.0,9.0]")
	s.Evict("m")
	s.Kill()
	rig.Check(t, os.Truncate(s.repo.Dir+"/m/1/model.onnx", 10))
	s.Restart()
	answers("[1.0,4.0,9.0]")
	s.awaitRevision("m", api.RevisionRejected)
	s.repo.Write("m/1/model.onnx", strings.Replace(square, "Mul", "Add", 1))
	s.Load("m", "")
	answers("[2.0,4.0,6.0]")
}

func TestAnUpdateFollowsALinkedFileThatIsDatedInTheFuture(t *testing.T) {
	s := newSite(t)
	s.script("m", `self.size = os.path.getsize(here + "/weights")`, "self.size")
	s.repo.Write("m/1/weights", noise(1, 2*rig.MiB))
	rig.Check(t, os.Chtimes(s.repo.Dir+"/m/1/weights", time.Time{}, time.Now().Add(time.Hour)))
	s.start("cache: {size: 1MiB}")
	s.answers("m", 2*rig.MiB)
	for _, size := range []int{1, 2} {
		s.repo.Write("m/1/weights", noise(1, size))
		s.Load("m", "")
		s.answers("m", size)
	}
}

func TestAModelTooLargeForTheCacheServes(t *testing.T) {
	rig.Long(t)
	s := newSite(t)
	names := []string{"a", "b", "c", "large"}
	for i, name := range names {
		s.script(name, `self.size = len(open(here + "/weights", "rb").read())`, "self.size")
		s.repo.Write(name+"/1/weights", noise(1, (2+i/3*6)*rig.MiB))
	}
	s.start("cache: {size: 5MiB}")
	for _, name := range names[:3] {
		s.answers(name, 2*rig.MiB)
		s.Evict(name)
	}
	s.answers("large", 8*rig.MiB)
	rig.Mentions(t, fmt.Sprint(s.Model("large").Warnings), "no fall-back", "cache.size")
	cached := slices.DeleteFunc(names, func(name string) bool { return !s.Revisions(name)[0].Cached })
	if !slices.Equal(cached, []string{"b", "c"}) {
		t.Errorf("the cache has %q", cached)
	}
}
