//go:build unix

package discover

import (
	"errors"
	"fmt"
	"testing"
)

const (
	smiHeader = "index, uuid, name, pci.bus_id, driver_version, compute_cap, memory.total [MiB], memory.used [MiB], memory.free [MiB], mig.mode.current\n"
	smiRow0   = "0, GPU-aa11, NVIDIA L4, 00000000:0A:00.0, 550.54.15, 8.9, 24576 MiB, 3584 MiB, 20480 MiB, [N/A]\n"
	smiRow1   = "1, GPU-aa22, NVIDIA L4, 00000000:0B:00.0, 550.54.15, 8.9, 24576 MiB, 13824 MiB, 10240 MiB, [N/A]\n"
	smiRow2   = "2, GPU-bb33, NVIDIA L4, 00000000:0C:00.0, 550.54.15, 8.9, 24576 MiB, 24064 MiB, 0 MiB, [N/A]\n"

	migCSV  = smiHeader + "0, GPU-cc44, NVIDIA H100, 00000000:0D:00.0, 550.54.15, 9.0, [Insufficient Permissions], [Insufficient Permissions], [Insufficient Permissions], Enabled\n"
	migList = `GPU 0: NVIDIA H100 (rev (a)) (UUID: GPU-cc44)
  MIG 1c.3g.40gb  Device  0: (UUID: MIG-d0)
  MIG 2c.3g.40gb  Device  1: (UUID: MIG-d1)
  MIG 1g.10gb     Device  2: (UUID: MIG-e2)
`
)

func migXML(lastFreeMiB int) string {
	instance := func(index, gpuInstance, computeID, total, free int) string {
		return fmt.Sprintf(`<mig_device><index>%d</index><gpu_instance_id>%d</gpu_instance_id><compute_instance_id>%d</compute_instance_id>
			<fb_memory_usage><total>%d MiB</total><free>%d MiB</free></fb_memory_usage>
			<bar1_memory_usage><total>1 MiB</total><free>1 MiB</free></bar1_memory_usage></mig_device>`, index, gpuInstance, computeID, total, free)
	}
	return `<?xml version="1.0" ?><nvidia_smi_log><driver_version>610.10 [Deprecated]</driver_version><gpu id="00000000:0D:00.0">
		<product_name>NVIDIA H100</product_name><uuid>GPU-cc44</uuid><mig_mode><current_mig>Enabled</current_mig></mig_mode><mig_devices>` +
		instance(2, 9, 0, 10240, lastFreeMiB) + instance(0, 1, 0, 40960, 30720) + instance(1, 1, 1, 40960, 30720) +
		"</mig_devices><processes><process_name>a && b <c \x01\xff</process_name></processes></gpu></nvidia_smi_log>"
}

func TestNvidiaSMIDescribesADevice(t *testing.T) {
	m := newMachine(t)
	m.tool("nvidia-smi", "--query-gpu=*", smiHeader+smiRow0)
	m.files("/usr/lib/x86_64-linux-gnu", "libcuda.so.1", "")
	info := m.info()
	equal(t, "devices", info.GPUs, GpuInfoList{{
		ID: "GPU-aa11", Vendor: "nvidia", Library: "cuda", Name: "NVIDIA L4", Compute: "8.9", PCI: "0000:0a:00.0",
		TotalMemory: KnownSize(24 * gib), FreeMemory: KnownSize(20 * gib), MinimumMemory: 457 * mib,
		Variant: "v12", Driver: "550.54.15", LibraryPaths: []string{m.root + "/usr/lib/x86_64-linux-gnu"}, Source: "nvidia-smi",
	}})
	equal(t, "errors", info.Errors, nil)
	equal(t, "runs", len(m.runs("nvidia-smi")), 1)
}

func TestNvidiaSMIOutputs(t *testing.T) {
	const first, third = "GPU-aa11 20.0 GiB/24.0 GiB", "GPU-bb33 0 B/24.0 GiB"
	for name, tc := range map[string]struct {
		output      string
		want        []string
		reason, err string
	}{
		"no GPUs":                {output: smiHeader},
		"a full GPU":             {output: smiHeader + smiRow2, want: []string{third}},
		"warnings first":         {output: "WARNING: infoROM is corrupted, at gpu 0000:0A:00.0\n" + smiHeader + smiRow0, want: []string{first}},
		"BOM, CRLF, other order": {output: "\ufeffmemory.free [MiB], uuid\r\n1024, GPU-1\r\n", want: []string{"GPU-1 1.0 GiB/unknown"}},
		"UTF-16":                 {output: "\xff\xfeu\x00u\x00i\x00d\x00\n\x00G\x00P\x00U\x00-\x001\x00\n\x00", want: []string{"GPU-1 unknown/unknown"}},
		"a comma in a cell":      {output: "name, uuid\nL4 (a,b), GPU-1\n", want: []string{"GPU-1 unknown/unknown"}},
		"the reserve is not free": {
			output: "uuid, memory.total, memory.reserved, memory.used\nGPU-1, 4096, 1024, 1024\n", want: []string{"GPU-1 2.0 GiB/4.0 GiB"},
		},
		"placeholders": {
			output: smiHeader + "0, [N/A], T4, 00000000:0A:00.0, [N/A], [Not Supported], [Anything New], N/A, , [N/A]\n",
			want:   []string{"nvidia-0000:0a:00.0 unknown/unknown"},
		},
		"a lost GPU among others": {
			output: smiHeader + smiRow0 + "Unable to determine the device handle for GPU0000:0B:00.0: Not Found\n" + smiRow2,
			want:   []string{first, third}, err: "nvidia-smi: Unable to determine the device handle for GPU0000:0B:00.0: Not Found",
		},
		"a broken row":     {output: smiHeader + smiRow0 + "1, GPU-aa22, NVID", want: []string{first}, err: `could not read the line "1, GPU-aa22, NVID"`},
		"too old":          {output: "uuid, compute_cap\nGPU-1, 3.7\n", reason: "compute capability 3.7 is too old"},
		"MIG, no instance": {output: migCSV, reason: "MIG is on, but no instance was found"},
		"a new format":     {output: "gpus: {}\n", err: "nvidia-smi: unexpected output: gpus: {}"},
		"silence":          {err: "nvidia-smi: printed nothing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			m.tool("nvidia-smi", "*", tc.output)
			info := m.info()
			equal(t, "devices", memories(info.GPUs), tc.want)
			contains(t, "reasons", reasons(info), tc.reason)
			contains(t, "errors", info.Errors, tc.err)
			equal(t, "has errors", len(info.Errors) > 0, tc.err != "")
		})
	}
}

func TestNvidiaSMIDropsFieldsThatAnOldDriverRefuses(t *testing.T) {
	m := newMachine(t)
	m.script("nvidia-smi", `for field in compute_cap mig.mode.current; do
			case "$1" in *$field*) echo "Field \"$field\" is not a valid field to query."; exit 2;; esac
		done
		printf 'uuid, driver_version, memory.free [MiB]\nGPU-1, 430.26, 1024 MiB\n'`)
	d := m.open()
	info := d.SystemInfo(t.Context())
	equal(t, "errors", info.Errors, nil)
	equal(t, "variant", info.GPUs[0].Variant, "v11")
	equal(t, "runs to take stock", len(m.runs("nvidia-smi")), 3)
	equal(t, "refreshed", refreshed(t, d), []string{"GPU-1 1.0 GiB/unknown"})
	equal(t, "runs to refresh", len(m.runs("nvidia-smi")), 1)
}

func TestNvidiaSMIFallsBackOnXML(t *testing.T) {
	m := newMachine(t)
	m.tool("nvidia-smi", "-q -x", migXML(8192))
	info := m.info()
	equal(t, "devices", ids(info.GPUs), "MIG-GPU-cc44/9/0,MIG-GPU-cc44/1/0")
	equal(t, "driver", info.GPUs[0].Driver, "610.10")
	equal(t, "errors", info.Errors, nil)
}

func TestMIGInstancesAreTheDevices(t *testing.T) {
	m := newMachine(t)
	m.tool("nvidia-smi", "--query-gpu=*", migCSV, "-L", migList, "-q -x", migXML(8192))
	d := m.open()
	info := d.SystemInfo(t.Context())
	equal(t, "devices", memories(info.GPUs), []string{"MIG-d0 30.0 GiB/40.0 GiB", "MIG-e2 8.0 GiB/10.0 GiB"})
	equal(t, "name", info.GPUs[1].Name, "NVIDIA H100 MIG 1g.10gb")
	equal(t, "reasons", reasons(info), []string{
		"GPU-cc44: MIG is on, so its instances are used in its place",
		"MIG-d1: it shares the memory of its GPU instance with MIG-d0, which is used",
	})
	equal(t, "errors", info.Errors, nil)

	m.runs("nvidia-smi")
	m.tool("nvidia-smi", "-q -x", migXML(1024))
	equal(t, "refreshed", refreshed(t, d)[1], "MIG-e2 1.0 GiB/10.0 GiB")
	equal(t, "runs to refresh", len(m.runs("nvidia-smi")), 1)
}

func TestUnifiedMemoryIsTheHosts(t *testing.T) {
	for name, tc := range map[string]struct {
		row     string
		release string
		unified bool
	}{
		"GB10":                  {row: "NVIDIA GB10, [N/A], [N/A]", unified: true},
		"Orin":                  {row: "Orin (nvgpu), [N/A], [N/A]", unified: true},
		"an unnamed Jetson":     {row: "GPU, [Not Supported], [Not Supported]", release: "# R36 (release), REVISION: 4.0", unified: true},
		"an unknown part":       {row: "NVIDIA L4, [N/A], [N/A]"},
		"a permission error":    {row: "NVIDIA GB10, [Insufficient Permissions], [Insufficient Permissions]"},
		"a GPU that has failed": {row: "NVIDIA GB10, [Unknown Error], [Unknown Error]"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.ram(128, 100)
			m.tool("nvidia-smi", "*", "name, memory.total [MiB], memory.free [MiB]\n"+tc.row+"\n")
			if tc.release != "" {
				m.files("/etc", "nv_tegra_release", tc.release)
			}
			d := m.open()
			equal(t, "shares host memory", d.SystemInfo(t.Context()).GPUs[0].SharesHostMemory, tc.unified)
			m.ram(128, 50)
			want := map[bool]string{true: "nvidia-0 50.0 GiB/128.0 GiB", false: "nvidia-0 unknown/unknown"}[tc.unified]
			equal(t, "refreshed", refreshed(t, d), []string{want})
		})
	}
}

func TestJetsonWithoutTools(t *testing.T) {
	m := newMachine(t)
	m.ram(32, 20)
	m.files("/etc", "nv_tegra_release", "# R35 (release), REVISION: 4.1")
	m.files("/proc/device-tree", "model", "Jetson AGX Orin\x00", "compatible", "nvidia,p3737\x00nvidia,tegra234\x00")
	gpus := m.info().GPUs
	equal(t, "devices", memories(gpus), []string{"nvidia-0 20.0 GiB/32.0 GiB"})
	equal(t, "details", []string{gpus[0].Name, gpus[0].Compute, gpus[0].Variant}, []string{"Jetson AGX Orin", "8.7", "jetpack5"})
}

func TestWSLFiguresAreNotTrusted(t *testing.T) {
	m := newMachine(t)
	m.files("/dev", "dxg", "")
	m.tool("nvidia-smi", "--query-gpu=*", smiHeader+smiRow0, "*", "gpu_uuid, pid, used_gpu_memory [MiB]\n")
	d := m.open()
	equal(t, "unreliable", d.SystemInfo(t.Context()).GPUs[0].UnreliableFreeMemory, true)
	if _, err := d.ProcessMemory(t.Context()); !errors.Is(err, ErrNoProcessMemory) {
		t.Errorf("ProcessMemory: %v, want ErrNoProcessMemory", err)
	}
}

func TestProcessMemoryThroughNvidiaSMI(t *testing.T) {
	const header = "gpu_uuid, pid, used_gpu_memory [MiB]\n"
	for name, tc := range map[string]struct {
		output string
		want   []ProcessMemory
		err    error
	}{
		"none":              {output: header},
		"one, one hidden":   {output: header + "GPU-aa11, 7, 512 MiB\nGPU-aa22, 8, 1 MiB\n", want: []ProcessMemory{{"GPU-aa11", 7, 512 * mib}}},
		"no figure":         {output: header + "GPU-aa11, 7, [N/A]\n", err: ErrNoProcessMemory},
		"an unknown option": {output: "Invalid combination of input arguments.\n", err: ErrNoProcessMemory},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "CUDA_VISIBLE_DEVICES=0")
			m.tool("nvidia-smi", "--query-gpu=*", smiHeader+smiRow0+smiRow1, "--query-compute-apps=*", tc.output)
			got, err := m.open().ProcessMemory(t.Context())
			equal(t, "processes", got, tc.want)
			if !errors.Is(err, tc.err) {
				t.Errorf("error = %v, want %v", err, tc.err)
			}
		})
	}
}
