package discover

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroupDirs returns the directories whose limits bind this process for a
// controller: its own group's and then each ancestor's, in either cgroup version.
// A container may see its group's host path in /proc while the group itself is
// mounted at the top, so the top is always included.
func (h *host) cgroupDirs(controller string) []string {
	var dirs []string
	for line := range strings.Lines(h.read("/proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		if fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), controller) {
			continue
		}
		mount := path.Join(cgroupRoot, fields[1]) // such as "cpu,cpuacct", or nothing in version 2
		if fields[1] != "" && !h.exists(mount) {
			mount = path.Join(cgroupRoot, controller)
		}
		for group := path.Clean("/" + fields[2]); group != "/"; group = path.Dir(group) {
			dirs = append(dirs, mount+group)
		}
		dirs = append(dirs, mount)
	}
	if len(dirs) == 0 {
		return []string{path.Join(cgroupRoot, controller), cgroupRoot}
	}
	return dirs
}

// limitMemory lowers the host's figures to the tightest cgroup's.
func (h *host) limitMemory(host Memory) Memory {
	mem := host
	for _, dir := range h.cgroupDirs("memory") {
		usageFile, cacheKey := "/memory.current", "inactive_file"
		text, err := h.readFile(dir + "/memory.max")
		if err != nil {
			usageFile, cacheKey = "/memory.usage_in_bytes", "total_inactive_file"
			text = h.read(dir + "/memory.limit_in_bytes")
		}
		limit := parseSize(text, 1) // unknown for "max", and for version 1's 2^63
		if !limit.Known() {
			continue
		}
		// Usage includes page cache, which the kernel gives up on demand.
		cache := parseSize(keyValues(h.read(dir+"/memory.stat"), " ")[cacheKey], 1)
		used := parseSize(h.read(dir+usageFile), 1).minus(cmp.Or(cache, KnownSize(0)))
		mem.Total = mem.Total.atMost(limit)
		mem.Available = mem.Available.atMost(limit).atMost(limit.minus(used))
	}
	return mem
}

// cpuQuota returns the tightest cgroup's quota in processors, or 0 for none.
func (h *host) cpuQuota() float64 {
	var tightest float64
	for _, dir := range h.cgroupDirs("cpu") {
		quotaText, periodText, v2 := strings.Cut(h.read(dir+"/cpu.max"), " ")
		if !v2 {
			quotaText, periodText = h.read(dir+"/cpu.cfs_quota_us"), h.read(dir+"/cpu.cfs_period_us")
		}
		quota, _ := strconv.Atoi(quotaText)
		period, _ := strconv.Atoi(periodText)
		if quota > 0 && period > 0 {
			cpus := float64(quota) / float64(period)
			tightest = min(cmp.Or(tightest, cpus), cpus)
		}
	}
	return tightest
}
