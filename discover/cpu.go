package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	cpuDir  = "/sys/devices/system/cpu"
	nodeDir = "/sys/devices/system/node"
)

// GetCPUDetails returns the host's processors and memory. With an error it still
// returns whichever of the two could be read.
func (d *Discoverer) GetCPUDetails(ctx context.Context) (CPUInfo, error) {
	info, err := d.host.cpu(ctx)
	if info.Packages == nil {
		info.Packages = []CPUPackage{}
	}
	mem, memErr := d.HostMemory(ctx)
	info.Memory = mem
	return info, errors.Join(err, memErr)
}

func (h *host) cpu(ctx context.Context) (CPUInfo, error) {
	if !h.hasProc() {
		return nativeCPU(ctx)
	}
	text, err := h.readFile("/proc/cpuinfo")
	threads := parseCPUInfo(text)
	if len(threads) == 0 {
		for _, id := range parseCPUList(h.read(cpuDir + "/online")) {
			threads = append(threads, thread{id: id})
		}
	}
	if len(threads) == 0 {
		return CPUInfo{}, fmt.Errorf("processors: %w", cmp.Or(err, errors.New("/proc/cpuinfo lists none")))
	}
	cores := h.cores(threads)
	h.markEfficient(cores)

	info := CPUInfo{Packages: packages(cores), NUMANodes: h.numaNodes(), Limit: h.cpuQuota()}
	// A container may renumber the processors that it shows, so a mask that
	// covers as many as there are says nothing.
	if allowed := h.allowedCPUs(); len(allowed) > 0 && len(allowed) < len(threads) {
		cores = slices.DeleteFunc(cores, func(c core) bool { return !c.within(allowed) })
		info.Limit = min(cmp.Or(info.Limit, float64(len(allowed))), float64(len(allowed)))
	}
	info.OptimalThreads = optimalThreads(cores, info.Limit)
	return info, nil
}

// optimalThreads counts fast cores: a thread on a slow or a shared core holds up
// the rest at each barrier, as does one that the quota throttles.
func optimalThreads(cores []core, limit float64) int {
	fast := 0
	for _, c := range cores {
		if !c.efficient {
			fast++
		}
	}
	n := cmp.Or(fast, len(cores), int(limit))
	if limit > 0 {
		n = min(n, int(limit))
	}
	return max(n, 1)
}

func packages(cores []core) (list []CPUPackage) {
	for _, c := range cores {
		i := slices.IndexFunc(list, func(p CPUPackage) bool { return p.ID == c.pkg })
		if i < 0 {
			i, list = len(list), append(list, CPUPackage{ID: c.pkg, Vendor: c.vendor, Name: c.name})
		}
		list[i].Cores++
		list[i].Threads += len(c.threads)
		if c.efficient {
			list[i].EfficiencyCores++
		}
	}
	slices.SortStableFunc(list, func(a, b CPUPackage) int {
		return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
	})
	return list
}

func (h *host) numaNodes() (nodes []NUMANode) {
	ids, _ := h.numbered(nodeDir, "node")
	for _, id := range ids {
		nodes = append(nodes, NUMANode{ID: id, CPUs: h.read(fmt.Sprintf("%s/node%d/cpulist", nodeDir, id))})
	}
	return nodes
}

// allowedCPUs is the affinity mask, which already reflects any cpuset.
func (h *host) allowedCPUs() []int {
	list := keyValues(h.read("/proc/self/status"), ":")["Cpus_allowed_list"]
	for _, dir := range h.cgroupDirs("cpuset") {
		list = cmp.Or(list, h.read(dir+"/cpuset.cpus.effective"), h.read(dir+"/cpuset.effective_cpus"))
	}
	return parseCPUList(list)
}

// parseCPUList expands the kernel's notation, such as "0-3,8".
func parseCPUList(text string) (ids []int) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, _ := strings.Cut(part, "-")
		low, lowOK := parseIndex(from)
		high, highOK := parseIndex(cmp.Or(to, from))
		if !lowOK || !highOK || len(ids) > 0 && low <= ids[len(ids)-1] {
			return nil
		}
		for id := low; id <= high; id++ {
			ids = append(ids, id)
		}
	}
	return ids
}

// parseIndex reads a small number that is not negative.
func parseIndex(text string) (int, bool) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil {
		return 0, false
	}
	return int(n), true
}
