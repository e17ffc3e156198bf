//go:build linux

package client_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-gateway/berth/test/rig"
	tc "github.com/berth-gateway/berth/tritonclient"
)

// warmUp is the number of requests that each client sends before it is measured.
const warmUp = 20

// BenchmarkClientCPU sets the CPU time of this process beside that of NVIDIA's
// Python client. Each sends a tensor to the real Triton and reads it back, one call at a time.
func BenchmarkClientCPU(b *testing.B) {
	s := start(b, true, rig.TritonOptions{})
	rig.Check(b, s.LoadModel(b.Context(), "image",
		tc.WithFile("1/model.py", got(os.ReadFile("testdata/models/echo/1/model.py")).must(b)),
		tc.WithConfig(got(tc.ParseModelConfig([]byte(`backend: "python" instance_group { kind: KIND_CPU }
			input { name: "x" data_type: TYPE_FP32 dims: [1, 3, -1, -1] }
			output { name: "x" data_type: TYPE_FP32 dims: [1, 3, -1, -1] }`))).must(b))))
	for _, transport := range []struct{ name, addr string }{{"HTTP", s.triton.HTTP}, {"gRPC", s.triton.GRPC}} {
		c := connect(b, transport.name == "gRPC", transport.addr, transport.addr)
		for _, side := range []int{2, 224} {
			b.Run(transport.name+"/side="+strconv.Itoa(side), func(b *testing.B) {
				plain, reusing := goCPU(b, c, side, nil), goCPU(b, c, side, make([]byte, 1<<20))
				python := pythonCPU(b, transport.name, transport.addr, side)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(plain, "go-µs")
				b.ReportMetric(reusing, "go+ReplyBuffer-µs")
				b.ReportMetric(python, "python-µs")
				b.ReportMetric(python/plain, "python/go")
			})
		}
	}
}

// goCPU returns the microseconds of CPU in one request.
func goCPU(b *testing.B, c tc.Client, side int, reply []byte) float64 {
	data := make([]float32, 3*side*side)
	var before time.Duration
	for i := range warmUp + b.N {
		if i == warmUp {
			before = cpuTime(b)
		}
		data[len(data)-1] = float32(i)
		input := got(tc.NewTensor("x", []int64{1, 3, int64(side), int64(side)}, data))
		result, err := c.Infer(b.Context(), &tc.Request{Model: "image", Inputs: []*tc.Tensor{input.value}, ReplyBuffer: reply})
		if err != nil {
			b.Fatal(input.err, err)
		}
		if values, err := tc.OutputValues[float32](result, "x"); err != nil || values[len(data)-1] != float32(i) {
			b.Fatalf("request %d got a wrong answer: %v", i, err)
		}
	}
	return float64((cpuTime(b) - before).Microseconds()) / float64(b.N)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	rig.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func pythonCPU(b *testing.B, transport, addr string, side int) float64 {
	cmd := exec.CommandContext(b.Context(), rig.Python(b), "testdata/cpu.py",
		transport, addr, strconv.Itoa(side), strconv.Itoa(warmUp), strconv.Itoa(b.N))
	cmd.Stderr = os.Stderr
	return got(strconv.ParseFloat(strings.TrimSpace(string(got(cmd.Output()).must(b))), 64)).must(b)
}
