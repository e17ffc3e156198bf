//go:build unix

package discover

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/cpu"
)

// cpuinfo writes a block for each of the given texts, numbering them.
func (m *machine) cpuinfo(blocks ...string) {
	var text strings.Builder
	for i, block := range blocks {
		fmt.Fprintf(&text, "processor\t: %d\n%s\n\n", i, block)
	}
	m.files("/proc", "cpuinfo", text.String()+"Hardware\t: board")
}

func x86(pkg, core int) string { return fmt.Sprintf("physical id\t: %d\ncore id\t\t: %d", pkg, core) }

func TestCPUTopology(t *testing.T) {
	for name, tc := range map[string]struct {
		blocks  []string
		sysfs   []string
		want    []CPUPackage
		threads int
	}{
		"two sockets with gaps in their ids": {
			blocks: []string{x86(10, 0), x86(2, 4), x86(10, 0), x86(2, 4)},
			want:   []CPUPackage{{ID: "2", Cores: 1, Threads: 2}, {ID: "10", Cores: 1, Threads: 2}}, threads: 2,
		},
		"a hybrid with SMT": {
			blocks: []string{x86(0, 0), x86(0, 0), x86(0, 8), x86(0, 9)},
			want:   []CPUPackage{{ID: "0", Cores: 3, EfficiencyCores: 2, Threads: 4}}, threads: 1,
		},
		"a hybrid without SMT": {
			blocks: []string{x86(0, 0), x86(0, 4), x86(0, 8)}, sysfs: []string{"../../cpu_atom/cpus", "2"},
			want: []CPUPackage{{ID: "0", Cores: 3, EfficiencyCores: 1, Threads: 3}}, threads: 2,
		},
		"Arm, by capacity": {
			blocks: []string{"", "", ""}, sysfs: []string{"cpu0/cpu_capacity", "718", "cpu1/cpu_capacity", "997", "cpu2/cpu_capacity", "1024"},
			want: []CPUPackage{{ID: "0", Cores: 3, EfficiencyCores: 1, Threads: 3}}, threads: 2,
		},
		"Arm, by part": {
			blocks: []string{"CPU part : 0xd05", "CPU part : 0xd0b"},
			want:   []CPUPackage{{ID: "0", Cores: 2, EfficiencyCores: 1, Threads: 2}}, threads: 1,
		},
		"Arm with little cores only": {
			blocks: []string{"CPU part : 0xd03", "CPU part : 0xd03"},
			want:   []CPUPackage{{ID: "0", Cores: 2, Threads: 2}}, threads: 2,
		},
		"POWER": {
			blocks: []string{"cpu : POWER9", "cpu : POWER9"},
			sysfs: []string{
				"cpu0/topology/thread_siblings_list", "0-1", "cpu1/topology/thread_siblings_list", "0-1",
				"cpu0/topology/physical_package_id", "8", "cpu1/topology/physical_package_id", "8",
			},
			want: []CPUPackage{{ID: "8", Name: "POWER9", Cores: 1, Threads: 2}}, threads: 1,
		},
		"a cpuinfo of another shape": {
			sysfs: []string{"online", "0-1,88-89"},
			want:  []CPUPackage{{ID: "0", Cores: 4, Threads: 4}}, threads: 4,
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.cpuinfo(tc.blocks...)
			m.files(cpuDir, tc.sysfs...)
			info := m.info()
			equal(t, "packages", info.CPU.Packages, tc.want)
			equal(t, "threads", info.GetOptimalThreadCount(), tc.threads)
		})
	}
}

func TestCgroupLimits(t *testing.T) {
	size := func(n int) string { return fmt.Sprint(n * gib) }
	for name, tc := range map[string]struct {
		self                 string
		files                []string
		total, free, threads int
	}{
		"none": {"0::/", []string{"memory.max", "max", "cpu.max", "max 100000"}, 64, 40, 8},
		"v2, tightest ancestor": {"0::/pod/app", []string{
			"pod/memory.max", size(8), "pod/memory.current", size(7), "pod/memory.stat", "anon 1\ninactive_file " + size(2), "pod/cpu.max", "250000 100000",
			"pod/app/memory.max", size(16), "pod/app/memory.current", size(1), "pod/app/cpu.max", "400000 100000",
		}, 8, 3, 2},
		"v2, a limit above the host's": {"0::/", []string{"memory.max", size(128), "memory.current", size(1)}, 64, 40, 8},
		"v2, over its limit":           {"0::/", []string{"memory.max", size(2), "memory.current", size(3), "cpu.max", "10000 100000"}, 2, 0, 1},
		"v2, cpuset":                   {"0::/a", []string{"cpuset.cpus.effective", "0-15", "a/cpuset.cpus.effective", "0-5"}, 64, 40, 3},
		"v1, mounted at the top": {"4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc", []string{
			"memory/memory.limit_in_bytes", size(4), "memory/memory.usage_in_bytes", size(3), "memory/memory.stat", "inactive_file 1\ntotal_inactive_file " + size(1),
			"cpu/cpu.cfs_quota_us", "300000", "cpu/cpu.cfs_period_us", "100000",
		}, 4, 2, 3},
		"v1, under its mount's full name": {"3:cpu,cpuacct:/a", []string{
			"cpu,cpuacct/a/cpu.cfs_quota_us", "200000", "cpu,cpuacct/a/cpu.cfs_period_us", "100000",
		}, 64, 40, 2},
		"v1, unlimited": {"4:memory:/a\n3:cpu,cpuacct:/a", []string{
			"memory/a/memory.limit_in_bytes", "9223372036854771712", "cpu/a/cpu.cfs_quota_us", "-1", "cpu/a/cpu.cfs_period_us", "100000",
		}, 64, 40, 8},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.ram(64, 40)
			var blocks []string
			for i := range 16 {
				blocks = append(blocks, x86(0, i/2))
			}
			m.cpuinfo(blocks...)
			m.files("/proc/self", "cgroup", tc.self)
			m.files(cgroupRoot, tc.files...)
			got, err := m.open().GetCPUDetails(t.Context())
			equal(t, "error", err, nil)
			equal(t, "memory", got.Memory, Memory{KnownSize(int64(tc.total) * gib), KnownSize(int64(tc.free) * gib)})
			equal(t, "threads", got.OptimalThreads, tc.threads)
		})
	}
}

func TestMeminfoWithoutAnEstimate(t *testing.T) {
	got := parseMeminfo("MemTotal: 100 kB\nMemFree: 10 kB\nBuffers: 2 kB\nCached: 30 kB\nSwapCached: 7 kB\n")
	equal(t, "memory", got, Memory{KnownSize(100 * kib), KnownSize(42 * kib)})
}

func TestSuperchipMemoryIsNotCountedTwice(t *testing.T) {
	m := newMachine(t)
	m.ram(576, 500)
	m.files(nodeDir, "node0/cpulist", "0-71", "node2/cpulist", "",
		"node1/cpulist", "", "node1/meminfo", fmt.Sprintf("Node 1 MemTotal: %d kB\nNode 1 MemFree: %d kB", 96*mib, 90*mib))
	equal(t, "without such a GPU", m.info().CPU.Total, KnownSize(576*gib))
	m.tool("nvidia-smi", "*", "name, memory.total [MiB]\nNVIDIA GH200 480GB, 97871 MiB\n")
	equal(t, "with one", m.info().CPU.Memory, Memory{KnownSize(480 * gib), KnownSize(410 * gib)})
}

// The path that macOS and Windows take runs on any system.
func TestThisHost(t *testing.T) {
	details, err := New(Options{}).GetCPUDetails(t.Context())
	if err != nil || details.OptimalThreads < 1 || details.OptimalThreads > runtime.NumCPU() || !details.Available.Known() {
		t.Errorf("GetCPUDetails = %+v, %v", details, err)
	}
	if native, err := nativeCPU(t.Context()); err != nil || native.OptimalThreads < 1 {
		t.Errorf("nativeCPU = %+v, %v", native, err)
	}
	if native, err := nativeMemory(t.Context()); err != nil || native.Total.less(details.Total) {
		t.Errorf("nativeMemory = %+v, %v; want at least %v", native, err, details.Total)
	}
}

func TestEfficiencyCoresFromTotals(t *testing.T) {
	equal(t, "an i7-1370P", evenSockets([]cpu.InfoStat{{ModelName: "i7"}}, 14, 20, 0), CPUInfo{
		Packages: []CPUPackage{{ID: "0", Name: "i7", Cores: 14, EfficiencyCores: 8, Threads: 20}}, OptimalThreads: 6,
	})
	equal(t, "an M1", evenSockets(nil, 8, 8, 4).OptimalThreads, 4)
}

func TestAppleGPUGetsPartOfRAM(t *testing.T) {
	equal(t, "24 GiB", appleGPU("M2", KnownSize(24*gib), 0).TotalMemory, KnownSize(16*gib))
	equal(t, "64 GiB", appleGPU("M2", KnownSize(64*gib), 0).TotalMemory, KnownSize(48*gib))
	equal(t, "a limit set", appleGPU("M2", KnownSize(64*gib), 60*gib).TotalMemory, KnownSize(60*gib))
}
