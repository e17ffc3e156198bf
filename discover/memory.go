package discover

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

// HostMemory returns the RAM that this process may use. It reads a few small
// files and starts no process.
func (d *Discoverer) HostMemory(ctx context.Context) (Memory, error) { return d.host.memory(ctx) }

func (h *host) memory(ctx context.Context) (Memory, error) {
	if !h.hasProc() {
		return nativeMemory(ctx)
	}
	text, err := h.readFile("/proc/meminfo")
	if err != nil {
		return Memory{}, fmt.Errorf("host memory: %w", err)
	}
	mem := parseMeminfo(text)
	if !mem.Total.Known() {
		return Memory{}, fmt.Errorf("host memory: %s has no MemTotal", h.path("/proc/meminfo"))
	}
	if h.gpuNodes.Load() {
		mem = h.withoutGPUNodes(mem)
	}
	return h.limitMemory(mem), nil
}

var superchip = regexp.MustCompile(`\bG[HB][23]00\b`)

// isSuperchip reports a GPU whose own memory the kernel counts as the host's too.
func isSuperchip(d device) bool { return superchip.MatchString(d.Name) }

func (h *host) withoutGPUNodes(mem Memory) Memory {
	for _, n := range h.numaNodes() {
		if n.CPUs != "" {
			continue
		}
		text := h.read(fmt.Sprintf("%s/node%d/meminfo", nodeDir, n.ID))
		node := parseMeminfo(strings.ReplaceAll(text, fmt.Sprintf("Node %d ", n.ID), ""))
		if node.Total.Known() && node.Available.Known() {
			mem = Memory{Total: mem.Total.minus(node.Total), Available: mem.Available.minus(node.Available)}
		}
	}
	return mem
}

func parseMeminfo(text string) Memory {
	values := keyValues(text, ":")
	mem := Memory{Total: parseSize(values["MemTotal"], kib), Available: parseSize(values["MemAvailable"], kib)}
	if free, known := parseSize(values["MemFree"], kib).Bytes(); known && !mem.Available.Known() {
		// Kernels before 3.14, and some sandboxes, make no estimate.
		buffers, _ := parseSize(values["Buffers"], kib).Bytes()
		cached, _ := parseSize(values["Cached"], kib).Bytes()
		mem.Available = KnownSize(free + buffers + cached)
	}
	mem.Available = mem.Available.atMost(mem.Total)
	return mem
}
