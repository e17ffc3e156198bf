//go:build unix

package discover

import (
	"slices"
	"strings"
	"testing"
)

// checkVisible takes space-separated settings, and the devices that they leave.
func checkVisible(t *testing.T, m *machine, cases map[string]string) {
	t.Helper()
	all := m.info()
	for env, want := range cases {
		m.env = strings.Fields(env)
		info := m.info()
		equal(t, env, strings.ReplaceAll(ids(info.GPUs), "000000000000000", ""), want)
		equal(t, env+": devices listed", len(info.GPUs)+len(info.Unsupported), len(all.GPUs)+len(all.Unsupported))
	}
}

func TestCUDAVisibleDevices(t *testing.T) {
	m := newMachine(t)
	m.tool("nvidia-smi", "*", smiHeader+smiRow0+smiRow1+smiRow2)
	checkVisible(t, m, map[string]string{
		"NVIDIA_VISIBLE_DEVICES=none":            "GPU-aa11,GPU-aa22,GPU-bb33",
		"CUDA_VISIBLE_DEVICES=":                  "",
		"CUDA_VISIBLE_DEVICES=-1":                "",
		"CUDA_VISIBLE_DEVICES=2,0":               "GPU-bb33,GPU-aa11",
		"CUDA_VISIBLE_DEVICES=0,2,-1,1":          "GPU-aa11,GPU-bb33",
		"CUDA_VISIBLE_DEVICES=1,3,0":             "GPU-aa22",
		"CUDA_VISIBLE_DEVICES=0,1,0":             "",
		"CUDA_VISIBLE_DEVICES=GPU-aa22,GPU-b":    "GPU-aa22,GPU-bb33",
		"CUDA_VISIBLE_DEVICES=GPU-b,GPU-aa,GPU-": "GPU-bb33",
	})
	m.env = []string{"CUDA_VISIBLE_DEVICES=0,1"}
	equal(t, "reasons", reasons(m.info()), []string{"GPU-bb33: hidden by CUDA_VISIBLE_DEVICES=0,1"})
}

func TestCUDAVisibleDevicesWithMIG(t *testing.T) {
	m := newMachine(t)
	m.tool("nvidia-smi", "--query-gpu=*", migCSV, "-L", migList, "-q -x", migXML(1))
	checkVisible(t, m, map[string]string{
		"CUDA_VISIBLE_DEVICES=MIG-e2":           "MIG-e2",
		"CUDA_VISIBLE_DEVICES=MIG-d1":           "MIG-d1",
		"CUDA_VISIBLE_DEVICES=MIG-GPU-cc44/9/0": "MIG-e2",
		"CUDA_VISIBLE_DEVICES=0":                "MIG-d0",
		"CUDA_VISIBLE_DEVICES=GPU-cc44":         "MIG-d0",
		"CUDA_VISIBLE_DEVICES=1":                "",
	})
}

func TestNumbersAreDoubtedOnAHostWithUnlikeGPUs(t *testing.T) {
	m := newMachine(t, "CUDA_VISIBLE_DEVICES=0")
	m.tool("nvidia-smi", "*", "uuid, name\nGPU-1, T4\nGPU-2, H100\n")
	contains(t, "warnings", m.info().GPUs[0].Warnings, "set CUDA_DEVICE_ORDER=PCI_BUS_ID")
	m.env = append(m.env, "CUDA_DEVICE_ORDER=PCI_BUS_ID")
	equal(t, "warnings in PCI order", m.info().GPUs[0].Warnings, nil)
}

func TestROCmVisibleDevices(t *testing.T) {
	m := newMachine(t)
	m.kfdNode(1, 0x30, 0, 90010, 0xa)
	m.kfdNode(2, 0x10, 0, 90010, 0xb)
	m.kfdNode(3, 0x20, 0, 90010, 0xc)
	checkVisible(t, m, map[string]string{
		"":                           "GPU-b,GPU-c,GPU-a",
		"ROCR_VISIBLE_DEVICES=":      "",
		"ROCR_VISIBLE_DEVICES=0,2":   "GPU-a,GPU-c",
		"ROCR_VISIBLE_DEVICES=1,1,2": "GPU-b",
		"HIP_VISIBLE_DEVICES=1,1,2":  "GPU-b,GPU-c",
		"HIP_VISIBLE_DEVICES=2,x,0":  "GPU-c",
		"CUDA_VISIBLE_DEVICES=2":     "GPU-c",
		"GPU_DEVICE_ORDINAL=0":       "GPU-a",

		"ROCR_VISIBLE_DEVICES=gpu-000000000000000C,GPU-0,1": "GPU-c",
		"ROCR_VISIBLE_DEVICES=0,GPU-XX,1":                   "GPU-a",
		"ROCR_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=1":      "",
		"ROCR_VISIBLE_DEVICES=2,0 HIP_VISIBLE_DEVICES=1":    "GPU-a",
		"HIP_VISIBLE_DEVICES=0 CUDA_VISIBLE_DEVICES=1":      "GPU-a",
	})
}

func TestLevelZeroAffinityMask(t *testing.T) {
	m := newMachine(t)
	m.twoXPUs()
	checkVisible(t, m, map[string]string{
		"ZE_AFFINITY_MASK=":        "u0,u1",
		"ZE_AFFINITY_MASK=1":       "u0",
		"ZE_AFFINITY_MASK=3,x,9,0": "u0,u1",

		"ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZE_AFFINITY_MASK=1":       "u1",
		"ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZE_AFFINITY_MASK=0.2,1.1": "u1",
	})
}

// A child that is given a device's environment must find that device, whatever
// its parent had been given.
func TestChildSeesOnlyItsDevice(t *testing.T) {
	m := newMachine(t)
	m.tool("nvidia-smi", "*", smiHeader+smiRow0+smiRow1)
	m.kfdNode(1, 0x30, 0, 90010, 0)
	m.kfdNode(2, 0x10, 0, 90010, 0xb)
	m.twoXPUs()
	parent := []string{"CUDA_VISIBLE_DEVICES=1,0", "HIP_VISIBLE_DEVICES=1,0", "ZE_AFFINITY_MASK=0,2"}
	m.env = parent
	gpus := m.info().GPUs
	equal(t, "devices", len(gpus), 6)
	for _, g := range gpus {
		m.env = slices.Concat(parent, GpuInfoList{g}.GetVisibleDevicesEnv())
		equal(t, "the child's devices", ids(m.info().GPUs.ofLibrary(g.Library)), g.ID)
	}
}
