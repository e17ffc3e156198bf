//go:build linux

package client_test

import (
	"bytes"
	"flag"
	"runtime/debug"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
)

var huge = flag.Bool("huge", false, "send almost 2 GiB each way, which takes over 10 GiB of memory")

func TestHugeTensor(t *testing.T) {
	if !*huge {
		t.Skip("needs -huge")
	}
	data := make([]uint8, 2*rig.GiB-rig.MiB)
	data[0], data[len(data)-1] = 1, 2
	for _, transport := range []string{"HTTP", "gRPC"} {
		t.Run(transport, func(t *testing.T) {
			debug.FreeOSMemory()
			s := start(t, transport == "gRPC", rig.TritonOptions{Args: []string{"--load-model=echo"}})
			equal(t, true, bytes.Equal(data, s.infer(t, echo(row(t, data...))).Outputs[0].Raw()))
		})
	}
}
