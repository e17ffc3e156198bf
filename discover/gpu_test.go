//go:build unix

package discover

import (
	"encoding/json"
	"math"
	"sort"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestSizeJSON(t *testing.T) {
	for text, want := range map[string]Size{"null": {}, "0": KnownSize(0), "9223372036854775807": KnownSize(math.MaxInt64)} {
		got := KnownSize(1)
		equal(t, "error", json.Unmarshal([]byte(text), &got), nil)
		equal(t, text, got, want)
		data, _ := json.Marshal(want)
		equal(t, "JSON", string(data), text)
	}
	contains(t, "a negative size", json.Unmarshal([]byte("-1"), new(Size)), "write null")
}

func TestByFreeMemoryAscendsFromUnknown(t *testing.T) {
	l := GpuInfoList{{ID: "some", FreeMemory: KnownSize(1)}, {ID: "none", FreeMemory: KnownSize(0)}, {ID: "unknown"}}
	sort.Sort(ByFreeMemory(l))
	equal(t, "order", ids(l), "unknown,none,some")
}

func TestByLibrary(t *testing.T) {
	var got []string
	for _, group := range (GpuInfoList{
		{ID: "a", Library: "cuda", Variant: "v12"}, {ID: "b", Library: "rocm"},
		{ID: "c", Library: "cuda", Variant: "v11"}, {ID: "d", Library: "cuda", Variant: "v12"},
	}).ByLibrary() {
		got = append(got, ids(group))
	}
	equal(t, "groups", got, []string{"a,d", "b", "c"})
}

func TestFlashAttentionSupported(t *testing.T) {
	for compute, want := range map[string]bool{"5.2": false, "6.0": true, "7.2": false, "12.0": true, "": false} {
		l := GpuInfoList{{Library: "rocm"}, {Library: "metal"}, {Library: "cuda", Compute: compute}}
		equal(t, "compute "+compute, l.FlashAttentionSupported(), want)
	}
	equal(t, "oneAPI", GpuInfoList{{Library: "oneapi"}}.FlashAttentionSupported(), false)
	equal(t, "no devices", GpuInfoList{}.FlashAttentionSupported(), false)
}

func TestGetVisibleDevicesEnv(t *testing.T) {
	l := GpuInfoList{{ID: "MIG-1", Library: "cuda"}, {ID: "GPU-2", Library: "cuda"}, {Library: "metal"}}
	equal(t, "by UUID", l.GetVisibleDevicesEnv(), []string{"CUDA_VISIBLE_DEVICES=MIG-1,GPU-2"})
	l = GpuInfoList{{ID: "nvidia-3", Index: 3, Library: "cuda"}}
	equal(t, "by index", l.GetVisibleDevicesEnv(), []string{"CUDA_VISIBLE_DEVICES=3", "CUDA_DEVICE_ORDER=PCI_BUS_ID"})
	equal(t, "Windows", rocmEnv(GpuInfoList{{ID: "GPU-a", Index: 2}}, "windows"), []string{"HIP_VISIBLE_DEVICES=2"})
}

func TestLogDetails(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	SystemInfo{
		GPUs:        GpuInfoList{{ID: "GPU-1", Warnings: []string{"no library"}}},
		Unsupported: []UnsupportedGpuInfo{{Reason: "too old"}},
		Errors:      []string{"clinfo: crashed"},
	}.LogDetails(zap.New(core))
	var got []any
	for i, key := range []string{"total", "id", "warning", "reason", "error"} {
		got = append(got, logs.All()[i].ContextMap()[key])
	}
	equal(t, "fields", got, []any{"unknown", "GPU-1", "no library", "too old", "clinfo: crashed"})
}
