// Package devicetable prints a host's devices for a person to read.
package devicetable

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/berth-gateway/berth/discover"
	"github.com/berth-gateway/berth/internal/console"
)

const barWidth = 20

// Write prints a table of the usable devices and the host's RAM, then the
// processors, and then whatever is unusable or could not be read.
func Write(w io.Writer, info discover.SystemInfo) error {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	row(table, "ID", "NAME", "LIBRARY", "COMPUTE", "PCI", "FREE", "TOTAL", "USED")
	for _, g := range info.GPUs {
		usage := bar(g.TotalMemory, g.FreeMemory)
		if g.SharesHostMemory {
			usage = strings.TrimSpace(usage + " (host RAM)")
		}
		row(table, g.ID, name(g), g.Library, g.Compute, g.PCI, free(g), g.TotalMemory.String(), usage)
	}
	ram := info.CPU.Memory
	row(table, "host", "RAM", "", "", "", ram.Available.String(), ram.Total.String(), bar(ram.Total, ram.Available))
	table.Flush()

	if len(info.GPUs) == 0 && len(info.Errors) > 0 {
		out.WriteString("\nNo GPU could be read; see the errors below.\n")
	} else if len(info.GPUs) == 0 {
		out.WriteString("\nNo usable GPU was found.\n")
	}
	section(&out, "Processors", processors(info.CPU))
	section(&out, "OpenCL", platforms(info.OpenCL))
	section(&out, "Not used", unsupported(info.Unsupported))
	section(&out, "Warnings", warnings(info.GPUs))
	section(&out, "Errors", info.Errors)
	_, err := io.WriteString(w, out.String())
	return err
}

func row(w io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(console.Printable(cell), "-")
	}
	fmt.Fprintln(w, strings.Join(cells, "\t"))
}

func section(w io.Writer, title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(w, "\n%s\n", title)
	}
	for _, line := range lines {
		fmt.Fprintf(w, "  %s\n", console.Printable(line))
	}
}

func name(g discover.GpuInfo) string {
	return cmp.Or(g.Name, strings.TrimSpace(g.Vendor+" "+g.PCIID))
}

func free(g discover.GpuInfo) string {
	if g.UnreliableFreeMemory && g.FreeMemory.Known() {
		return "~" + g.FreeMemory.String()
	}
	return g.FreeMemory.String()
}

// bar is empty when a figure is unknown: an empty bar would read as "all free".
func bar(totalSize, freeSize discover.Size) string {
	total, _ := totalSize.Bytes()
	free, known := freeSize.Bytes()
	if total == 0 || !known {
		return ""
	}
	used := float64(max(total-free, 0)) / float64(total)
	filled := int(math.Round(used * barWidth))
	return fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), used*100)
}

func processors(cpu discover.CPUInfo) (lines []string) {
	for _, p := range cpu.Packages {
		cores := console.Count(p.Cores, "core")
		if p.EfficiencyCores > 0 {
			cores += fmt.Sprintf(" (%d efficiency)", p.EfficiencyCores)
		}
		lines = append(lines, fmt.Sprintf("%s: %s, %s", cmp.Or(p.Name, "package "+p.ID), cores, console.Count(p.Threads, "thread")))
	}
	if len(cpu.NUMANodes) > 1 {
		lines = append(lines, console.Count(len(cpu.NUMANodes), "NUMA node"))
	}
	if cpu.Limit > 0 {
		lines = append(lines, fmt.Sprintf("limited to %.4g by the cgroup or the affinity mask", cpu.Limit))
	}
	if cpu.OptimalThreads > 0 {
		lines = append(lines, "best for inference: "+console.Count(cpu.OptimalThreads, "thread"))
	}
	return lines
}

func platforms(list []discover.OpenCLPlatform) (lines []string) {
	for _, p := range list {
		names := make([]string, len(p.Devices))
		for i, d := range p.Devices {
			names[i] = d.Name
		}
		lines = append(lines, p.Name+": "+cmp.Or(strings.Join(names, ", "), "no device"))
	}
	return lines
}

func unsupported(list []discover.UnsupportedGpuInfo) (lines []string) {
	for _, u := range list {
		lines = append(lines, fmt.Sprintf("%s (%s): %s", u.ID, name(u.GpuInfo), u.Reason))
	}
	return lines
}

// warnings gives each text once, since most hold for all of a vendor's devices.
func warnings(gpus discover.GpuInfoList) (lines []string) {
	ids := make(map[string][]string)
	for _, g := range gpus {
		for _, text := range g.Warnings {
			ids[text] = append(ids[text], g.ID)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(ids)) {
		lines = append(lines, fmt.Sprintf("%s (%s)", text, strings.Join(ids[text], ", ")))
	}
	return lines
}
