//go:build unix

package discover

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Output of real tools and copies of real hosts' files, kept outside the repository.
const capturesDir = "../../shared/data/device-captures"

type capture struct {
	Command string
	Error   string
	Devices []capturedDevice
	CPUInfo *struct {
		Vendor, Name   string
		Packages       []CPUPackage
		OptimalThreads int `json:"optimal_threads"`
	}
	Memory Memory
	Sysfs  struct {
		Nodes int `json:"numa_nodes"`
	}
}

type capturedDevice struct {
	Vendor, Name, UUID, PCI, Driver, Compute, Profile, Platform string

	Index    *int
	PCIID    string `json:"pci_id"`
	GFX      string `json:"gfx_as_printed"`
	Total    Size   `json:"total_bytes"`
	Free     Size   `json:"free_bytes"`
	Used     Size   `json:"used_bytes"`
	GTTTotal Size   `json:"gtt_total_bytes"`
	GTTUsed  Size   `json:"gtt_used_bytes"`
	Bank     Size   `json:"kfd_bank_bytes"`
	MIGOn    bool   `json:"mig_enabled"`
	MIG      []capturedDevice
}

func readCaptures(t testing.TB) map[string]capture {
	data, err := os.ReadFile(filepath.Join(capturesDir, "expected.json"))
	if os.IsNotExist(err) {
		return nil
	}
	var captures map[string]capture
	if err := cmp.Or(err, json.Unmarshal(data, &captures)); err != nil {
		t.Fatal(err)
	}
	return captures
}

func TestCaptures(t *testing.T) {
	captures := readCaptures(t)
	if captures == nil {
		t.Skip("no captures in", capturesDir)
	}
	for name, want := range captures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, path := newMachine(t), filepath.Join(capturesDir, name)
			text, err := os.ReadFile(path)
			if err == nil {
				m.tool(strings.Fields(want.Command)[0], "*", string(text))
			} else {
				m.root = path
			}
			switch {
			case want.CPUInfo != nil:
				checkCapturedCPU(t, m.info(), want)
			case want.Error != "":
				info := m.info()
				equal(t, "devices", ids(info.GPUs), "")
				contains(t, "errors", info.Errors, quote(string(text)))
			case strings.HasPrefix(name, "xpu-smi-stats/"): // these follow a list, and make no device alone
				cards, _ := parseXPUSMI(string(text))
				equal(t, "cards", len(cards), len(want.Devices))
				for i, c := range cards {
					equal(t, "id", c.id, *want.Devices[i].Index)
					equal(t, "used", c.used, want.Devices[i].Used)
				}
			default:
				checkCapturedDevices(t, m.info(), want.Devices)
			}
		})
	}
}

func checkCapturedCPU(t *testing.T, info SystemInfo, want capture) {
	for i := range want.CPUInfo.Packages {
		p := &want.CPUInfo.Packages[i]
		p.ID, p.Vendor, p.Name = cmp.Or(p.ID, "0"), want.CPUInfo.Vendor, want.CPUInfo.Name
	}
	equal(t, "errors", info.Errors, nil)
	equal(t, "packages", info.CPU.Packages, want.CPUInfo.Packages)
	equal(t, "threads", info.GetOptimalThreadCount(), want.CPUInfo.OptimalThreads)
	equal(t, "memory", info.CPU.Memory, want.Memory)
	equal(t, "NUMA nodes", len(info.CPU.NUMANodes), want.Sysfs.Nodes)
}

func checkCapturedDevices(t *testing.T, info SystemInfo, want []capturedDevice) {
	var boards, instances GpuInfoList
	all := slices.Clone(info.GPUs)
	for _, u := range info.Unsupported {
		all = append(all, u.GpuInfo)
	}
	for _, g := range all {
		if g.Parent != "" {
			instances = append(instances, g)
		} else {
			boards = append(boards, g)
		}
	}
	if len(boards) != len(want) {
		t.Fatalf("got devices %s, want %d; errors: %v", ids(boards), len(want), info.Errors)
	}
	slices.SortStableFunc(want, func(a, b capturedDevice) int { return comparePCI(a.PCI, b.PCI) })
	slices.SortStableFunc(boards, func(a, b GpuInfo) int { return comparePCI(a.PCI, b.PCI) })
	for i, w := range want {
		checkCapturedDevice(t, boards[i], w)
		if usable := strings.Contains(","+ids(info.GPUs)+",", ","+boards[i].ID+","); usable && (w.MIGOn || w.MIG != nil) {
			t.Errorf("%s is in MIG mode, and must not be usable", boards[i].ID)
		}
		if w.MIG == nil {
			continue
		}
		equal(t, "usable devices", ids(info.GPUs), ids(instances))
		equal(t, "MIG instances", len(instances), len(w.MIG))
		for j, g := range instances {
			equal(t, "instance ID", g.ID, cmp.Or(w.MIG[j].UUID, g.ID))
			equal(t, "instance memory", [2]Size{g.TotalMemory, g.FreeMemory}, [2]Size{w.MIG[j].Total, w.MIG[j].Free})
			contains(t, "instance name", g.Name, w.MIG[j].Profile)
		}
	}
}

func checkCapturedDevice(t *testing.T, g GpuInfo, w capturedDevice) {
	if w.Bank.Known() && w.Bank == w.GTTTotal { // an APU computes in GTT, not in its carve-out
		w.Total, w.Free = w.GTTTotal, w.GTTTotal.minus(w.GTTUsed)
	}
	misprints := map[string]string{"gfx9008": "gfx908", "gfx11001": "gfx1101"}
	equal(t, "vendor", g.Vendor, w.Vendor)
	equal(t, "name", g.Name, w.Name)
	equal(t, "PCI", g.PCI, w.PCI)
	equal(t, "compute", g.Compute, cmp.Or(w.Compute, misprints[w.GFX], w.GFX))
	equal(t, "total", g.TotalMemory, w.Total)
	equal(t, "free", g.FreeMemory, w.Free)
	// The rest are known for more devices than the captures' notes state them for.
	equal(t, "ID", g.ID, cmp.Or(w.UUID, g.ID))
	equal(t, "driver", g.Driver, cmp.Or(w.Driver, g.Driver))
	equal(t, "PCI ID", g.PCIID, cmp.Or(w.PCIID, g.PCIID))
	equal(t, "index", g.Index, *cmp.Or(w.Index, &g.Index))
}
