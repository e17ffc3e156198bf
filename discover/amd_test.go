//go:build unix

package discover

import (
	"cmp"
	"fmt"
	"os"
	"testing"
)

// kfdNode adds a GPU node at a bus and function. Its render minor is 128+n.
func (m *machine) kfdNode(n, bus, function, gfxVersion int, uniqueID uint64) {
	m.files(kfdDir, "0/properties", "cpu_cores_count 8\nsimd_count 0")
	m.files(fmt.Sprint(kfdDir, "/", n), "properties", fmt.Sprintf(
		"simd_count 416\ngfx_target_version %d\nvendor_id 4098\ndevice_id 29711\nlocation_id %d\ndrm_render_minor %d\nunique_id %d",
		gfxVersion, bus<<8|function, 128+n, uniqueID))
}

func (m *machine) card(entry, driver, id, address string, pairs ...string) {
	m.files(drmDir+"/"+entry+"/device", append(pairs, "uevent", fmt.Sprintf("DRIVER=%s\nPCI_ID=%s\nPCI_SLOT_NAME=%s", driver, id, address))...)
}

func (m *machine) amdCard(n, bus, vramMiB, usedMiB, gttMiB int) {
	m.card(fmt.Sprint("card", n), "amdgpu", "1002:740F", fmt.Sprintf("0000:%02x:00.0", bus),
		"mem_info_vram_total", fmt.Sprint(vramMiB*mib), "mem_info_vram_used", fmt.Sprint(usedMiB*mib),
		"mem_info_gtt_total", fmt.Sprint(gttMiB*mib), "mem_info_gtt_used", fmt.Sprint(gib))
}

func TestAMDSysfsJoinsLikeCardsByAddress(t *testing.T) {
	m := newMachine(t)
	m.kfdNode(2, 0x83, 0, 90010, 0)
	m.kfdNode(10, 0x03, 0, 90010, 0)
	m.amdCard(1, 0x03, 65536, 1024, 262144)
	m.amdCard(2, 0x83, 65536, 2048, 262144)
	m.card("card1-DP-1", "amdgpu", "1002:740F", "0000:99:00.0")
	m.files("/sys/module/amdgpu", "version", "6.8.5")
	m.files("/opt/rocm/lib", "libamdhip64.so.6", "")
	d := m.open()
	info := d.SystemInfo(t.Context())
	equal(t, "reasons", reasons(info), nil)
	equal(t, "first device", info.GPUs[0], GpuInfo{
		ID: "amd-0000:03:00.0", Vendor: "amd", Library: "rocm", Compute: "gfx90a", PCI: "0000:03:00.0", PCIID: "1002:740f",
		TotalMemory: KnownSize(64 * gib), FreeMemory: KnownSize(63 * gib), MinimumMemory: 457 * mib,
		Index: 1, Driver: "6.8.5", LibraryPaths: []string{m.root + "/opt/rocm/lib"}, Source: "amdgpu",
	})

	m.amdCard(2, 0x83, 65536, 4096, 262144)
	equal(t, "refreshed", refreshed(t, d), []string{"amd-0000:03:00.0 63.0 GiB/64.0 GiB", "amd-0000:83:00.0 60.0 GiB/64.0 GiB"})

	os.RemoveAll(m.root + drmDir + "/card1")
	list, err := d.RefreshFreeMemory(t.Context())
	equal(t, "with a card gone", memories(list), []string{"amd-0000:03:00.0 unknown/64.0 GiB", "amd-0000:83:00.0 60.0 GiB/64.0 GiB"})
	contains(t, "error", err, "mem_info_vram_used: no such file")
}

func TestAMDSysfsFindsTheDomainThroughTheRenderNode(t *testing.T) {
	m := newMachine(t)
	m.kfdNode(1, 0x03, 0, 0, 0)
	for _, entry := range []string{"card0", "renderD129"} {
		m.card(entry, "amdgpu", "1002:687F", "0001:03:00.0")
	}
	info := m.info()
	equal(t, "devices", ids(info.GPUs), "amd-0001:03:00.0")
	equal(t, "reasons", reasons(info), nil)
	equal(t, "workarounds", info.GPUs[0].EnvWorkarounds, []string{"HSA_ENABLE_SDMA=0"})
}

func TestAMDIntegratedParts(t *testing.T) {
	for name, tc := range map[string]struct {
		id                 string
		gfx, vram, gtt     int
		integrated, shares bool
		want               string
	}{
		"a small carve-out":        {"", 0, 512, 4096, true, true, "3.0 GiB/4.0 GiB"},
		"GTT beyond free host RAM": {"", 110003, 4096, 32768, true, true, "10.0 GiB/32.0 GiB"},
		"a large carve-out":        {"", 110501, 98304, 16384, true, false, "96.0 GiB/96.0 GiB"},
		"a small discrete card":    {"", 100304, 4096, 32768, false, false, "4.0 GiB/4.0 GiB"},
		"a card by its number":     {"1002:67DF", 0, 4096, 32768, false, false, "4.0 GiB/4.0 GiB"},
		"an APU by its number":     {"1002:1586", 0, 8192, 16384, true, true, "10.0 GiB/16.0 GiB"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.ram(64, 10)
			m.kfdNode(1, 3, 0, tc.gfx, 0xa)
			m.amdCard(0, 3, tc.vram, 0, tc.gtt)
			m.card("card0", "amdgpu", cmp.Or(tc.id, "1002:ffff"), "0000:03:00.0")
			d := m.open()
			gpus := d.SystemInfo(t.Context()).GPUs
			equal(t, "integrated, shares", [2]bool{gpus[0].Integrated, gpus[0].SharesHostMemory}, [2]bool{tc.integrated, tc.shares})
			equal(t, "memory", memories(gpus), []string{"GPU-000000000000000a " + tc.want})
			equal(t, "refreshed", refreshed(t, d), memories(gpus))
		})
	}
}

func TestAMDPartitionsDoNotGetTheBoardsMemory(t *testing.T) {
	m := newMachine(t)
	m.amdCard(0, 5, 196608, 0, 262144)
	for i := range 2 {
		m.kfdNode(1+i, 5, i, 90402, 0xfedcba9876543210)
		m.files(fmt.Sprint(kfdDir, "/", 1+i, "/mem_banks/0"), "properties", fmt.Sprint("size_in_bytes ", 96*gib), "used_memory", fmt.Sprint(i*gib))
	}
	gpus := m.info().GPUs
	equal(t, "devices", memories(gpus), []string{"amd-0000:05:00.0 96.0 GiB/96.0 GiB", "amd-0000:05:00.1 95.0 GiB/96.0 GiB"})
	equal(t, "unreliable", gpus[1].UnreliableFreeMemory, true)
	contains(t, "environment", gpus[1:].GetVisibleDevicesEnv(), "ROCR_VISIBLE_DEVICES=1 ")
}

func TestAMDDevicesThatROCmCannotUse(t *testing.T) {
	m := newMachine(t)
	m.kfdNode(1, 1, 0, 90010, 1)
	m.kfdNode(2, 2, 0, 80003, 2)
	m.kfdNode(3, 3, 0, 100301, 3)
	m.kfdNode(4, 4, 0, 90010, 4)
	m.amdCard(5, 5, 8192, 0, 8192)
	m.card("card6", "radeon", "1002:6779", "0000:06:00.0")
	m.files("/dev", "kfd", "", "dri/renderD130", "", "dri/renderD131", "", "dri/renderD132", "")
	m.files("/opt/rocm/lib/rocblas/library", "TensileLibrary_lazy_gfx90a.dat", "", "TensileLibrary_lazy_gfx1030.dat", "")
	info := m.info()
	equal(t, "devices", ids(info.GPUs), "GPU-0000000000000004")
	equal(t, "index, which counts all that can be opened", info.GPUs[0].Index, 2)
	for i, want := range []string{"renderD129: no such file", "gfx803 is too old", "for gfx1031, only for gfx1030, gfx90a", "does not list it", "radeon driver"} {
		contains(t, "reason", reasons(info)[i], want)
	}

	m.env = []string{"HSA_OVERRIDE_GFX_VERSION=10.3.0"}
	equal(t, "with an override", ids(m.info().GPUs), "GPU-0000000000000003,GPU-0000000000000004")
}

const (
	rocmJSON = `WARNING: AMD GPU device(s) is/are in a low-power state.
{"card10": {"Card Series": "0x74a1", "Unique ID": "N/A", "PCI Bus": "0000:C1:00.0", "Node ID": "2", "GFX Version": "gfx9010"},
 "card2": {"Card series": "Instinct MI210", "Unique ID": "0xabc", "PCI Bus": "0000:03:00.0", "Node ID": "11",
  "VIS_VRAM Total Memory (B)": "1", "VRAM Total Memory (B)": "68719476736", "VRAM Total Used Memory (B)": "1073741824"},
 "system": {"Driver version": "6.3.6"}}`
	rocmCSV = "WARNING: one, two\ndevice,VRAM Total Used Memory (B),VRAM Total Memory (B)\ncard0,0,8589934592\n\ndevice,Unique ID\ncard0,0x1\n"

	amdStatic = `[{"gpu": 0, "asic": {"market_name": "MI300X", "target_graphics_version": "gfx942"}, "bus": {"bdf": "0000:05:00.0"},
		"vram": {"size": {"value": 196608, "unit": "MB"}}}, {"gpu": 1, "asic": "N/A", "vram": {"size": {"value": "N/A", "unit": "MB"}}}]`
	amdMetric = `{"gpu_data": [{"gpu": 1, "mem_usage": "N/A"},
		{"gpu": 0, "mem_usage": {"total_vram": {"value": 196608, "unit": "MB"}, "used_vram": "2048 MB", "free_vram": "N/A"}}]}`
)

func TestROCmSMI(t *testing.T) {
	m := newMachine(t)
	m.tool("rocm-smi", "*--json", rocmJSON)
	d := m.open()
	gpus := d.SystemInfo(t.Context()).GPUs
	equal(t, "details", []any{gpus[0].Name, gpus[0].Driver, gpus[0].Index, gpus[1].Name, gpus[1].Compute}, []any{"Instinct MI210", "6.3.6", 1, "", "gfx90a"})
	m.runs("rocm-smi")
	equal(t, "refreshed", refreshed(t, d), []string{"GPU-0000000000000abc 63.0 GiB/64.0 GiB", "amd-0000:c1:00.0 unknown/unknown"})
	equal(t, "runs to refresh", len(m.runs("rocm-smi")), 1)

	m.tool("rocm-smi", "*--csv", rocmCSV)
	equal(t, "through CSV", refreshed(t, m.open()), []string{"GPU-0000000000000001 8.0 GiB/8.0 GiB"})

	m.script("rocm-smi", "echo 'ERROR:root:Driver not initialized (amdgpu not found in modules)' >&2")
	contains(t, "errors, though it exits 0", m.info().Errors, "amdgpu not found in modules")
}

func TestAMDSMI(t *testing.T) {
	m := newMachine(t)
	m.tool("amd-smi", "static --json", amdStatic, "metric --mem-usage --json", amdMetric)
	m.tool("rocm-smi")
	d := m.open()
	info := d.SystemInfo(t.Context())
	equal(t, "errors", info.Errors, nil)
	equal(t, "devices", memories(info.GPUs), []string{"amd-0000:05:00.0 190.0 GiB/192.0 GiB", "amd-1 unknown/unknown"})
	m.runs("amd-smi")
	equal(t, "refreshed", refreshed(t, d), memories(info.GPUs))
	equal(t, "runs to refresh", len(m.runs("amd-smi")), 1)
	equal(t, "runs of rocm-smi", m.runs("rocm-smi"), nil)
}

func TestAMDSMIWithOneGPUAndNoList(t *testing.T) {
	m := newMachine(t)
	m.tool("amd-smi", "*", `{"gpu": 0, "mem_usage": {"total_vram": 2048, "used_vram": 1024}}`)
	equal(t, "devices", refreshed(t, m.open()), []string{"amd-0 1.0 GiB/2.0 GiB"})
}

func TestParseGFX(t *testing.T) {
	for printed, want := range map[string]string{
		"gfx9008": "gfx908", "gfx9010": "gfx90a", "gfx11000": "gfx1100", "gfx12001": "gfx1201",
		"gfx1030": "gfx1030", "gfx1100": "gfx1100", "gfx942": "gfx942", "gfx90a:xnack-": "gfx90a", "N/A": "",
	} {
		equal(t, printed, parseGFX(printed), want)
	}
}
