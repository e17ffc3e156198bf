//go:build linux

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-gateway/berth/test/rig"
	"github.com/berth-gateway/berth/tritonclient"
)

const (
	tokens = 32 // in each sentence
	// pythonBackendRelease is the commit whose ONNX backend was written in Python.
	pythonBackendRelease = "0f638a0"
	noGraphCache         = "--backend-config=onnxruntime,graph-cache-bytes=0"
)

// miniLM is all-MiniLM-L6-v2, and ONNX Runtime by itself to run it.
type miniLM struct{ path, python string }

func newMiniLM(b *testing.B) miniLM {
	path := outputOf(b, script(b, rig.PythonWith(b, "huggingface_hub\nonnxruntime\n"), "path"))
	return miniLM{path, filepath.Join(filepath.Dir(rig.Runtime(b).Path), "python")}
}

func script(b *testing.B, python string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.Context(), python, append([]string{"testdata/minilm.py"}, args...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "ORT_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_TELEMETRY=1"), os.Stderr
	return cmd
}

func outputOf(b *testing.B, cmd *exec.Cmd) string {
	output, err := cmd.Output()
	rig.Check(b, err)
	return strings.TrimSpace(string(output))
}

// cold returns the milliseconds that a new process takes for a session and its first run.
func (m miniLM) cold(b *testing.B) float64 {
	return number(b, `(.+)`, outputOf(b, script(b, m.python, "cold", m.path, strconv.Itoa(tokens)))) * 1e3
}

// warm opens a session, and returns a function that gives the milliseconds of so many runs.
func (m miniLM) warm(b *testing.B, rows int) func(runs int) float64 {
	cmd := script(b, m.python, "batches", m.path, strconv.Itoa(tokens), strconv.Itoa(rows))
	in, err := cmd.StdinPipe()
	rig.Check(b, err)
	out, err := cmd.StdoutPipe()
	rig.Check(b, err)
	rig.Check(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() })
	return func(runs int) float64 {
		fmt.Fprintln(in, runs)
		var seconds float64
		_, err := fmt.Fscanln(out, &seconds)
		rig.Check(b, err)
		time.Sleep(150 * time.Millisecond) // its threads spin for a while after a run
		return seconds * 1e3
	}
}

func (m miniLM) repository(b *testing.B, names ...string) *rig.Repository {
	repo := rig.NewRepository(b)
	for _, name := range names {
		repo.Write(name+"/1/model.onnx", rig.ReadFile(b, m.path))
	}
	return repo
}

func sentence(b *testing.B, model string) *tritonclient.Request {
	request := &tritonclient.Request{Model: model}
	for _, name := range []string{"input_ids", "attention_mask", "token_type_ids"} {
		input, err := tritonclient.NewTensor(name, []int64{1, tokens}, slices.Repeat([]int64{1}, tokens))
		rig.Check(b, err)
		request.Inputs = append(request.Inputs, input)
	}
	return request
}

func flower(b *testing.B, model string) *tritonclient.Request {
	input, err := tritonclient.NewTensor("measurements", []int64{1, 4}, []float32{5.1, 3.5, 1.4, 0.2})
	rig.Check(b, err)
	return &tritonclient.Request{Model: model, Inputs: []*tritonclient.Tensor{input}}
}

func addIris(b *testing.B, repo *rig.Repository, name string) {
	for _, file := range []string{"config.pbtxt", "labels.txt", "1/model.onnx"} {
		content := rig.ReadFile(b, rig.Root(b), "examples/models/iris", file)
		repo.Write(name+"/"+file, strings.Replace(content, `name: "iris"`, `name: "`+name+`"`, 1))
	}
}

// asker returns a function that sends a request over gRPC, from any goroutine.
func asker(b *testing.B, addr string) func(*tritonclient.Request) {
	client, err := tritonclient.NewGRPC(addr)
	rig.Check(b, err)
	b.Cleanup(func() { client.Close() })
	return func(request *tritonclient.Request) {
		if _, err := client.Infer(b.Context(), request); err != nil {
			b.Error(err)
		}
	}
}

// serve returns an asker for a new Triton that has loaded a repository.
func serve(b *testing.B, repo *rig.Repository, flag string) func(*tritonclient.Request) {
	return asker(b, rig.StartTriton(b, rig.TritonOptions{Repository: repo.Dir, Args: []string{flag}}).GRPC)
}

func millis(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds() * 1e3
}

func graphCache(dir string) string {
	return "--backend-config=onnxruntime,graph-cache-directory=" + dir
}

func awaitGraph(b *testing.B, dir string) {
	rig.Eventually(b, "an optimised graph", func() bool {
		found, _ := filepath.Glob(filepath.Join(dir, "[1-9]*", "model.onnx"))
		return len(found) > 0
	})
}

// BenchmarkONNXSwap reports a request that evicts one MiniLM for another, against a new process's session and
// first run.
func BenchmarkONNXSwap(b *testing.B) {
	model, cache := newMiniLM(b), filepath.Join(b.TempDir(), "graphs")
	berth := rig.StartBerth(b, rig.BerthOptions{
		Repository: model.repository(b, "a", "b").Dir, Binary: *binary,
		Args: []string{"--cpu-devices=1", "--cpu-memory=768MiB"},
		Config: fmt.Sprintf("{triton: {args: [%q]}, models: [{name: a, memory: 400MiB}, {name: b, memory: 400MiB}]}",
			graphCache(cache)),
	})
	ask := asker(b, berth.GRPC)
	ask(sentence(b, "b"))
	awaitGraph(b, cache)
	var swaps, alone []float64
	for round := range 2 + *rounds {
		time.Sleep(2 * time.Second) // the minimum stay
		alone = append(alone, model.cold(b))
		request := sentence(b, []string{"a", "b"}[round%2])
		swaps = append(swaps, millis(func() { ask(request) }))
	}
	b.Logf("swaps %.0f, alone %.0f", swaps, alone)
	swaps, alone = swaps[2:], alone[2:] // the first load of each copy also reads it for its digest
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(swaps), "swap-ms")
	b.ReportMetric(median(swaps)/median(alone), "swap/alone")
}

// BenchmarkONNXLoad reports Triton's own part of such a swap.
func BenchmarkONNXLoad(b *testing.B) {
	model, cache := newMiniLM(b), filepath.Join(b.TempDir(), "graphs")
	repo := model.repository(b, "m")
	for _, c := range []struct{ name, flag string }{
		{"original", noGraphCache}, {"optimised", graphCache(cache)},
	} {
		b.Run(c.name, func(b *testing.B) {
			options := rig.TritonOptions{Repository: repo.Dir, Explicit: true, Args: []string{c.flag}}
			triton := rig.StartTriton(b, options)
			ask, request := asker(b, triton.GRPC), sentence(b, "m")
			unload := func() {
				triton.Unload("m")
				for !strings.Contains(triton.Post("/v2/repository/index", "").Body, "UNAVAILABLE") {
					time.Sleep(time.Millisecond)
				}
			}
			idle := pss(b, triton)
			triton.Load("m")
			if c.name == "optimised" {
				awaitGraph(b, cache)
			}
			unload()
			var loads, firsts, unloads, sizes, ratios []float64
			for round := range *rounds {
				alone := model.cold(b)
				loads = append(loads, millis(func() { triton.Load("m") }))
				firsts = append(firsts, millis(func() { ask(request) }))
				sizes = append(sizes, pss(b, triton)-idle)
				unloads = append(unloads, millis(unload))
				ratios = append(ratios, (loads[round]+firsts[round]+unloads[round])/alone)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(loads), "load-ms")
			b.ReportMetric(median(firsts), "first-ms")
			b.ReportMetric(median(unloads), "unload-ms")
			b.ReportMetric(median(ratios), "all/alone")
			b.ReportMetric(median(sizes), "loaded-MiB")
			b.ReportMetric(pss(b, triton)-idle, "left-MiB")
		})
	}
}

func pss(b *testing.B, triton *rig.Triton) (mib float64) {
	return number(b, `Pss:\s*(\d+) kB`, rig.ReadFile(b, "/proc", strconv.Itoa(triton.PID()), "smaps_rollup")) / 1024
}

// BenchmarkONNXThousand reports what each of 1,000 copies of iris takes in one Triton, once it has answered.
func BenchmarkONNXThousand(b *testing.B) {
	const copies = 1000
	repo := rig.NewRepository(b)
	for i := range copies {
		addIris(b, repo, fmt.Sprint("iris-", i))
	}
	triton := rig.StartTriton(b, rig.TritonOptions{Repository: repo.Dir, Explicit: true})
	ask, before := asker(b, triton.GRPC), pss(b, triton)
	took := millis(func() {
		for i := range copies {
			triton.Load(fmt.Sprint("iris-", i))
			ask(flower(b, fmt.Sprint("iris-", i)))
		}
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((pss(b, triton)-before)/copies, "MiB/copy")
	b.ReportMetric(took/copies, "ms/copy")
}

// pythonBackends returns a flag for a folder of backends, in which the ONNX backend is the one written in Python.
func pythonBackends(b *testing.B) string {
	dir := b.TempDir()
	unpack := exec.Command("sh", "-c", `git archive --prefix=onnxruntime/ "$0" | tar -xC "$1"`,
		pythonBackendRelease+":internal/embedded/backend", dir)
	unpack.Dir = rig.Root(b)
	if output, err := unpack.CombinedOutput(); err != nil {
		b.Skipf("the history is needed: %v\n%s", err, output)
	}
	python := filepath.Join(filepath.Dir(rig.Runtime(b).Path), "../wheel/pytriton/tritonserver/backends/python")
	rig.Check(b, os.Symlink(python, filepath.Join(dir, "python")))
	return "--backend-directory=" + dir
}

// BenchmarkONNXWarm reports a warm request's time, against that on the backend written in Python.
func BenchmarkONNXWarm(b *testing.B) {
	repo := newMiniLM(b).repository(b, "minilm")
	addIris(b, repo, "iris")
	native, python := serve(b, repo, noGraphCache), serve(b, repo, pythonBackends(b))
	for _, request := range []*tritonclient.Request{flower(b, "iris"), sentence(b, "minilm")} {
		b.Run(request.Model, func(b *testing.B) {
			var ours, theirs []float64
			for start := time.Now(); time.Since(start) < time.Duration(*rounds)**roundTime; {
				ours = append(ours, millis(func() { native(request) }))
				theirs = append(theirs, millis(func() { python(request) }))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(ours), "native-ms")
			b.ReportMetric(median(ours)/median(theirs), "native/python")
		})
	}
}

// BenchmarkONNXBatching reports the throughput of one-row requests that Triton batches, against ONNX Runtime's
// on such batches. The turns are short and many, since a VM's speed changes from second to second.
func BenchmarkONNXBatching(b *testing.B) {
	const rows, batches = 16, 10 // in a batch, and in a turn
	model := newMiniLM(b)
	repo := model.repository(b, "m")
	repo.Write("m/config.pbtxt",
		fmt.Sprintf("max_batch_size: %d dynamic_batching { max_queue_delay_microseconds: 20000 }", rows))
	ask, request, alone := serve(b, repo, noGraphCache), sentence(b, "m"), model.warm(b, rows)
	turn := func() {
		var asked atomic.Int64
		var callers sync.WaitGroup
		for range 3 * rows { // a batch for each of the two instances, and one that waits
			callers.Go(func() {
				for asked.Add(1) <= rows*batches {
					ask(request)
				}
			})
		}
		callers.Wait()
	}
	turn()
	alone(batches)
	var ours, ratios []float64
	for round := range 8 * *rounds {
		ours = append(ours, millis(turn))
		ratios = append(ratios, alone(batches)/ours[round])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rows*batches*1e3/median(ours), "rows/s")
	b.ReportMetric(median(ratios), "triton/alone")
	b.Logf("quartiles: %.2f, %.2f", quantile(ratios, 0.25), quantile(ratios, 0.75))
}
