//go:build unix

package discover

import (
	"encoding/json"
	"slices"
	"strconv"
	"testing"
)

// fuzzDevices checks that whatever a parser makes of any text can be merged with
// itself, filtered and printed, and ends up with IDs that are unique.
func fuzzDevices(f *testing.F, parse func(h *host, text string) []device, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed, "1,0")
	}
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, text, visible string) {
		h := &host{root: root}
		for _, key := range []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"} {
			h.env = append(h.env, key+"="+visible)
		}
		inv := inventory{devices: parse(h, text)}
		seen := map[string]bool{"": true}
		for _, d := range h.assess(merge([]inventory{inv, inv}), Memory{}) {
			if seen[d.ID] {
				t.Errorf("ID %q is empty or used twice", d.ID)
			}
			seen[d.ID] = true
			if data, err := json.Marshal(d.info()); err != nil || json.Unmarshal(data, new(GpuInfo)) != nil {
				t.Errorf("%+v does not survive JSON", d.info())
			}
		}
	})
}

func FuzzNvidiaSMI(f *testing.F) {
	fuzzDevices(f, func(h *host, text string) []device {
		boards, _ := parseNvidiaSMI(text)
		return h.nvidiaDevices(boards)
	}, smiHeader+smiRow0+smiRow1, migCSV, migList, migXML(1))
}

func FuzzROCmSMI(f *testing.F) {
	fuzzDevices(f, func(h *host, text string) (devices []device) {
		for _, c := range parseROCmSMI(text) {
			devices = append(devices, h.amdDevice(c.amdCard, c.node))
		}
		return devices
	}, rocmJSON, rocmCSV)
}

func FuzzAMDSMI(f *testing.F) {
	fuzzDevices(f, func(h *host, text string) (devices []device) {
		cards, _ := parseAMDSMI(text)
		for _, c := range cards {
			devices = append(devices, h.amdDevice(c, strconv.Itoa(c.index)))
		}
		return devices
	}, amdStatic, amdMetric)
}

func FuzzXPUSMI(f *testing.F) {
	fuzzDevices(f, func(_ *host, text string) (devices []device) {
		cards, _ := parseXPUSMI(text)
		for _, c := range cards {
			devices = append(devices, c.device(""))
		}
		return devices
	}, xpuList, xpuDetail0, xpuBox, xpuStats, "DeviceId, GPU Memory Used (MiB)\n0, 1.5\n")
}

func FuzzClinfo(f *testing.F) {
	fuzzDevices(f, func(_ *host, text string) []device {
		platforms, _ := parseClinfo(text)
		return openCLInventory(platforms).devices
	}, clJSON, clRaw, clList)
}

func FuzzKernelFiles(f *testing.F) {
	for _, seed := range []string{"0-3,8", "MemTotal: 8 kB\nMemFree: 9 kB", "processor : 0\n" + x86(0, 1), "location_id 25344\ngfx_target_version 90010"} {
		f.Add(seed)
	}
	h := &host{root: f.TempDir()}
	f.Fuzz(func(t *testing.T, text string) {
		if list := parseCPUList(text); !slices.IsSorted(list) {
			t.Errorf("CPU list %v is out of order", list)
		}
		if mem := parseMeminfo(text); mem.Total.Known() && mem.Total.less(mem.Available) {
			t.Errorf("more is available than there is: %+v", mem)
		}
		threads, counted := parseCPUInfo(text), 0
		for _, p := range packages(h.cores(threads)) {
			counted += p.Threads
		}
		equal(t, "threads", counted, len(threads))
		amdSysfs{h}.nodeDevice(kfdNode{props: keyValues(text, " ")}, nil, true)
	})
}
