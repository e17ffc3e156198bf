//go:build linux

package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
)

var protocols = []string{"json", "binary", "grpc"}

type call struct {
	Model, Protocol string
	Input           []int64
	want            []int64
}

func newCall(m rig.Model, n int) call {
	input := []int64{int64(n), 7, -1}
	return call{Model: m.Name, Protocol: protocols[n%len(protocols)], Input: input, want: m.Want(input...)}
}

// withNVIDIAsClient runs the callers side by side, and checks that each call got its model's answer.
func withNVIDIAsClient(t *testing.T, berth *rig.Berth, callers ...[]call) (answers [][]rig.Answer) {
	t.Helper()
	input, _ := json.Marshal(callers)
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), rig.Python(t), "testdata/client.py", berth.HTTP, berth.GRPC)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(output, &answers)
	}
	if err != nil {
		t.Fatalf("the client failed: %v\n%s", err, &stderr)
	}
	for i, calls := range callers {
		for j, c := range calls {
			if got := answers[i][j].Output; !slices.Equal(got, c.want) {
				t.Errorf("%s answered %v over %s, want %v", c.Model, got, c.Protocol, c.want)
			}
		}
	}
	return answers
}

func TestTwelveModelsOnAThirdOfTheirMemory(t *testing.T) {
	t.Parallel()
	// 16, 20 and 12 GiB are free, and the models add up to 144.
	gpus := rig.NewGPUs(t,
		rig.GPU{Total: 24 * rig.GiB, Other: 8 * rig.GiB},
		rig.GPU{Total: 24 * rig.GiB, Other: 4 * rig.GiB},
		rig.GPU{Total: 24 * rig.GiB, Other: 12 * rig.GiB})
	repo := rig.NewRepository(t)
	var models []rig.Model
	for _, size := range []int64{6, 7, 8, 9, 10, 11, 13, 14, 15, 16, 17, 18} {
		models = append(models, repo.Add(rig.Model{Name: fmt.Sprint("size-", size), Size: size * rig.GiB}))
	}
	berth := rig.StartBerth(t, rig.BerthOptions{Repository: repo.Dir, GPUs: gpus, FastLoads: true})

	t.Run("models land in order of free memory", func(t *testing.T) {
		// The most that is free is 20 GiB on GPU 1, then 16 on 0, then 14 on 1, then 12 on 2.
		want := []int{1, 0, 1, 2}
		var calls []call
		for i := range want {
			calls = append(calls, newCall(models[i], i))
		}
		for i, answer := range withNVIDIAsClient(t, berth, calls)[0] {
			if answer.GPU != gpus.UUID(want[i]) {
				t.Errorf("%s ran on %s, want GPU %d", models[i].Name, answer.GPU, want[i])
			}
		}
		berth.For(t).AwaitTrueLedger()
	})

	t.Run("all answer under concurrent requests", func(t *testing.T) {
		// Each model has a caller on each protocol, whose next call is for a model that others want too.
		var callers [][]call
		for n := range len(models) * len(protocols) {
			i := n / len(protocols)
			callers = append(callers, []call{newCall(models[i], n), newCall(models[(i+5)%len(models)], n+1)})
		}
		withNVIDIAsClient(t, berth, callers...)
		berth.For(t).AwaitTrueLedger()
	})

	if refused := gpus.Refusals(); len(refused) > 0 {
		t.Errorf("loads ran out of memory: %+v", refused)
	}
}
