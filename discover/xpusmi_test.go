//go:build unix

package discover

import "testing"

const (
	xpuList = `{"device_list": [{"device_id": 0, "device_name": "Max 1550", "uuid": "u0", "pci_bdf_address": "0000:29:00.0", "pci_device_id": "bd5"},
		{"device_id": 1, "device_name": "", "uuid": "u1", "pci_bdf_address": "0000:9a:00.0"}]}`
	xpuDetail0 = `{"device_id": 0, "memory_physical_size_byte": "137438953472", "memory_free_size_byte": "107374182400", "number_of_tiles": "2"}`
	xpuDetail1 = `{"device_id": 1, "memory_physical_size_byte": 137438953472, "memory_free_size_byte": "0", "number_of_tiles": 2}`
	xpuBox     = `+---+---+
| Device ID | Device Information |
| 1         | Device Name: Arc: A770 |
|           | SOC UUID: u1 |
|           | Memory Physical Size: 16384.00 MiB |
`
	xpuStats = `| Device ID             | 1 |
| GPU Memory Used (MiB) | Tile 0: 1024 |
|                       | Tile 1: 2048 |
| GPU Memory Util (%)   | Tile 0: 1 |
`
)

func (m *machine) twoXPUs() {
	m.tool("xpu-smi", "discovery -j", xpuList, "discovery -d 0 -j", xpuDetail0, "discovery -d 1 -j", xpuDetail1, "stats -d 1", xpuStats)
}

func TestXPUSMIRefreshesWithOneRunForEachDevice(t *testing.T) {
	m := newMachine(t)
	m.twoXPUs()
	d := m.open()
	info := d.SystemInfo(t.Context())
	equal(t, "errors", info.Errors, nil)
	equal(t, "devices", memories(info.GPUs), []string{"u0 100.0 GiB/128.0 GiB", "u1 125.0 GiB/128.0 GiB"})
	equal(t, "PCI ID", info.GPUs[0].PCIID, "8086:0bd5")
	m.runs("xpu-smi")
	equal(t, "refreshed", refreshed(t, d), memories(info.GPUs))
	equal(t, "runs to refresh", len(m.runs("xpu-smi")), 2)
}

func TestXPUSMIMemoryInUse(t *testing.T) {
	for name, tc := range map[string]struct{ args, output, want string }{
		"box":             {"stats -d 1", "| Device ID | 1 |\n| GPU Memory Used (MiB) | 1024 |\n", "15.0 GiB"},
		"box, tile blank": {"stats -d 1", "| Device ID | 1 |\n| GPU Memory Used (MiB) | Tile 0: 1024; Tile 1: N/A |\n", "unknown"},
		"another device":  {"stats -d 1", "| Device ID | 0 |\n| GPU Memory Used (MiB) | 1024 |\n", "unknown"},
		"JSON 1":          {"stats -d 1 -j", `{"device_id": 1, "device_level": [{"metrics_type": "XPUM_STATS_MEMORY_USED", "value": 2048.0}]}`, "14.0 GiB"},
		"JSON 1, tiles":   {"stats -d 1 -j", `{"device_id": 1, "tile_level": [{"data_list": [{"metrics_type": "XPUM_STATS_MEMORY_USED", "value": 3072}]}]}`, "13.0 GiB"},
		"JSON 2":          {"stats -d 1 -j", `{"device_index": 1, "memory": {"used_mib": {"tile_0": {"avg": 1, "current": 4096}}}}`, "12.0 GiB"},
		"dump":            {"dump*", "Timestamp, DeviceId, GPU Memory Used (MiB)\n10:00:00.000,    1, 5120.00\n", "11.0 GiB"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			m.tool("xpu-smi", "discovery", xpuBox, tc.args, tc.output)
			equal(t, "devices", memories(m.info().GPUs), []string{"u1 " + tc.want + "/16.0 GiB"})
		})
	}
}

func TestXPUSMIWithoutDevices(t *testing.T) {
	for output, err := range map[string]string{
		"No device discovered\n":                       "",
		`{"device_list": null}`:                        "",
		`{"error": "Level Zero Initialization Error"}`: "Level Zero Initialization Error",
	} {
		m := newMachine(t)
		m.tool("xpu-smi", "*", output)
		info := m.info()
		equal(t, "devices", ids(info.GPUs), "")
		equal(t, "has errors", len(info.Errors) > 0, err != "")
		contains(t, "errors", info.Errors, err)
	}
}

func TestIntegratedIntelGPUHasUnknownMemory(t *testing.T) {
	m := newMachine(t)
	m.tool("xpu-smi", "*", `{"device_id": 0, "uuid": "u0", "memory_physical_size_byte": "0", "memory_free_size_byte": "0"}`)
	gpus := m.info().GPUs
	equal(t, "devices", memories(gpus), []string{"u0 unknown/unknown"})
	equal(t, "shares host memory", gpus[0].SharesHostMemory, true)
}

func TestIntelSysfs(t *testing.T) {
	m := newMachine(t)
	m.card("card1", "xe", "8086:E20B", "0000:09:00.0")
	m.card("card2", "i915", "8086:0BDA", "0000:29:00.0")
	m.card("card3", "ast", "1A03:2000", "0000:02:00.0")
	m.files(drmDir+"/card2", "lmem_total_bytes", "2147483648", "lmem_avail_bytes", "1073741824")
	equal(t, "devices", refreshed(t, m.open()), []string{"intel-0000:09:00.0 unknown/unknown", "intel-0000:29:00.0 1.0 GiB/2.0 GiB"})
}
