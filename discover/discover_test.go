//go:build unix

package discover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestEmptyHostHasListsAndNulls(t *testing.T) {
	data, _ := json.Marshal(newMachine(t).info())
	equal(t, "JSON", string(data),
		`{"devices":[],"unsupported":[],"errors":[],"cpu":{"packages":[],"optimal_threads":0,"total_bytes":null,"free_bytes":null}}`)
}

func TestDeviceOfSeveralSourcesIsListedOnce(t *testing.T) {
	m := newMachine(t)
	m.ram(64, 32)
	m.tool("nvidia-smi", "*", smiHeader+smiRow0+smiRow1)
	m.card("card0", "nvidia", "10DE:27B8", "0000:0a:00.0")
	m.kfdNode(1, 0x03, 0, 90010, 0xabc)
	m.amdCard(1, 0x03, 65536, 4096, 1024)
	m.kfdNode(2, 0xc1, 0, 90010, 0)
	m.tool("rocm-smi", "*", rocmJSON)
	m.twoXPUs()
	m.card("card2", "i915", "8086:0BD5", "0000:29:00.0")
	m.tool("clinfo", "-l", clList)

	d := m.open()
	info := d.SystemInfo(t.Context())
	equal(t, "devices", ids(info.GPUs), "GPU-0000000000000abc,GPU-aa11,GPU-aa22,u0,u1,amd-0000:c1:00.0")
	equal(t, "reasons", reasons(info), []string{"opencl-cpu-0: an OpenCL device on the host's CPU, not a GPU"})
	equal(t, "the name that sysfs lacks", info.GPUs[0].Name, "Instinct MI210")

	m.runs("rocm-smi")
	equal(t, "sysfs's figure", refreshed(t, d)[0], "GPU-0000000000000abc 60.0 GiB/64.0 GiB")
	equal(t, "runs of rocm-smi to refresh", m.runs("rocm-smi"), nil)

	var back SystemInfo
	data, err := json.Marshal(info)
	if err := errors.Join(err, json.Unmarshal(data, &back)); err != nil {
		t.Fatal(err)
	}
	equal(t, "through JSON", back, info)
}

func TestLaterSourceGivesMemoryThatAnEarlierLacks(t *testing.T) {
	m := newMachine(t)
	m.kfdNode(1, 0x03, 0, 90010, 1)
	m.tool("rocm-smi", "*", rocmCSV)
	equal(t, "devices", refreshed(t, m.open()), []string{"GPU-0000000000000001 8.0 GiB/8.0 GiB"})
}

func TestFailingToolCostsOnlyItsSource(t *testing.T) {
	for name, tc := range map[string]struct{ script, want string }{
		"crashes":     {"echo about to fall >&2; kill -KILL $$", "nvidia-smi: about to fall (signal: killed)"},
		"fails":       {"echo No devices were found; exit 6", "nvidia-smi: No devices were found (exit status 6)"},
		"talks a lot": {"echo Traceback; seq 100000; echo KeyError; exit 1", "100000 KeyError (exit status 1)"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.script("nvidia-smi", tc.script)
			m.tool("rocm-smi", "*", rocmCSV)
			info := m.info()
			equal(t, "devices", ids(info.GPUs), "GPU-0000000000000001")
			contains(t, "errors", info.Errors, tc.want)
			if len(info.Errors) != 1 || len(info.Errors[0]) > 2*maxQuote {
				t.Errorf("errors = %q, want one short one", info.Errors)
			}
		})
	}
}

func TestHungToolIsEndedWithItsChildren(t *testing.T) {
	m := newMachine(t)
	m.tool("nvidia-smi", "*", smiHeader+smiRow0)
	d := m.open()
	d.SystemInfo(t.Context())

	// The child holds a pipe open, so the pipe ends when the child does.
	pipe := m.bin + "/pipe"
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	m.script("nvidia-smi", fmt.Sprintf("(echo; exec sleep 600) >%q & wait", pipe))
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() {
		list, err := d.RefreshFreeMemory(ctx)
		equal(t, "devices", memories(list), []string{"GPU-aa11 unknown/24.0 GiB"})
		contains(t, "error", err, "nvidia-smi: context canceled")
	})
	f, err := os.Open(pipe)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := f.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	cancel()
	f.SetReadDeadline(time.Now().Add(time.Minute)) //nolint:errcheck // without one, the test's own limit applies
	_, err = f.Read(make([]byte, 1))
	contains(t, "the child's pipe", err, "EOF")
}

// stuckSource ignores its context, as a call into a wedged driver does.
type stuckSource struct {
	id      string
	release chan struct{}
	calls   atomic.Int32
}

func (s *stuckSource) name() string { return s.id }

func (s *stuckSource) scan(context.Context) (inventory, error) {
	s.calls.Add(1)
	<-s.release
	return inventory{devices: []device{{uuid: s.id, GpuInfo: GpuInfo{Vendor: s.id}}}}, nil
}

func (*stuckSource) readFree(context.Context, []device) (map[string]Size, error) { return nil, nil }

func TestStuckSourcesKeepToTheLimitAndDoNotPileUp(t *testing.T) {
	root := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		held, open := make(chan struct{}), make(chan struct{})
		close(open)
		a, b := &stuckSource{id: "a", release: held}, &stuckSource{id: "b", release: held}
		d := newDiscoverer(&host{root: root}, time.Second, [][]source{{a, &stuckSource{id: "spare", release: open}}, {b}})
		for range 5 {
			start := time.Now()
			info := d.SystemInfo(t.Context())
			equal(t, "time taken", time.Since(start), time.Second)
			equal(t, "devices", ids(info.GPUs), "spare")
			equal(t, "errors", info.Errors, []string{"a: no answer within 1s", "b: no answer within 1s"})
		}
		equal(t, "calls into the driver", a.calls.Load(), 1)
		if err := d.Close(); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Close while stuck: %v", err)
		}

		close(held)
		equal(t, "devices once it answers", ids(d.SystemInfo(t.Context()).GPUs), "a,b")
	})
}

func TestRefreshNamesADeviceThatWentMissing(t *testing.T) {
	m := newMachine(t)
	m.tool("nvidia-smi", "*", smiHeader+smiRow0+smiRow1)
	d := m.open()
	d.SystemInfo(t.Context())
	m.tool("nvidia-smi", "*", smiHeader+strings.Replace(smiRow1, "1,", "0,", 1))
	list, err := d.RefreshFreeMemory(t.Context())
	equal(t, "devices", memories(list), []string{"GPU-aa11 unknown/24.0 GiB", "GPU-aa22 10.0 GiB/24.0 GiB"})
	contains(t, "error", err, "no free memory figure for GPU-aa11")
}

func TestConcurrentCalls(t *testing.T) {
	m := newMachine(t)
	m.tool("nvidia-smi", "*", smiHeader+smiRow0)
	d := m.open()
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { equal(t, "devices", ids(d.SystemInfo(t.Context()).GPUs), "GPU-aa11") })
		wg.Go(func() { equal(t, "refreshed", refreshed(t, d), []string{"GPU-aa11 20.0 GiB/24.0 GiB"}) })
	}
	wg.Wait()
}

func TestFindGPULibs(t *testing.T) {
	m := newMachine(t)
	m.files("/", "mine [1]/libcuda.so.1", "", "usr/lib64/libcuda.so.550", "", "usr/local/cuda/lib64/stubs/libcuda.so", "")
	if err := os.Symlink("libcuda.so.550", m.root+"/usr/lib64/libcuda.so.1"); err != nil {
		t.Fatal(err)
	}
	m.env = []string{"LD_LIBRARY_PATH=" + m.root + "/usr/local/cuda/lib64/stubs::" + m.root + "/mine [1]"}
	got, err := m.open().FindGPULibs(t.Context(), "libcuda.so*")
	equal(t, "error", err, nil)
	equal(t, "libraries", got, []string{m.root + "/mine [1]/libcuda.so.1", m.root + "/usr/lib64/libcuda.so.1"})
}

func TestCancelledCallDoesNotLoseTheDevices(t *testing.T) {
	m := newMachine(t)
	m.tool("nvidia-smi", "*", smiHeader+smiRow0)
	d := m.open()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 2 { // before the first stock is taken, and after
		d.SystemInfo(ctx)
		if _, err := d.RefreshFreeMemory(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled refresh: %v", err)
		}
		equal(t, "refreshed", refreshed(t, d), []string{"GPU-aa11 20.0 GiB/24.0 GiB"})
	}
}

func TestRefreshTellsUnreadableFromNoGPUs(t *testing.T) {
	m := newMachine(t)
	equal(t, "without GPUs", refreshed(t, m.open()), nil)
	m.script("nvidia-smi", "echo Driver/library version mismatch; exit 18")
	d := m.open()
	for range 2 {
		_, err := d.RefreshFreeMemory(t.Context())
		contains(t, "error", err, "version mismatch")
	}
}
