package discover

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// board is an NVIDIA GPU, as NVML or any of nvidia-smi's formats gives it.
type board struct {
	index                            int
	uuid, name, pci, compute, driver string
	total, free                      Size
	fault                            string // what was said in place of the memory figures
	migOn                            bool
	instances                        []migInstance
}

// migInstance is a compute instance. Those in one GPU instance share its memory.
type migInstance struct {
	index                  int
	uuid, profile          string
	gpuInstance, computeID string
	total, free            Size
}

func (b *board) key() string { return cmp.Or(b.uuid+b.pci, strconv.Itoa(b.index)) }

func (b *board) instanceKey(m migInstance) string { return b.key() + "#" + strconv.Itoa(m.index) }

// hasNoMemoryFigures tells a part that never has any from a failure to read them.
func (b *board) hasNoMemoryFigures() bool {
	return !b.total.Known() && (b.fault == "" || b.fault == "N/A" || strings.EqualFold(b.fault, "Not Supported"))
}

var unifiedPart = regexp.MustCompile(`\b(GB10|Thor|Orin|Xavier|Tegra|nvgpu)\b`)

// nvidiaDevices returns a device for each board, followed by its MIG instances.
func (h *host) nvidiaDevices(boards []board) []device {
	var devices []device
	for _, b := range boards {
		d := h.nvidiaDevice(b)
		if !b.migOn {
			devices = append(devices, d)
			continue
		}
		parent := d
		parent.reason = "MIG is on, so its instances are used in its place"
		if len(b.instances) == 0 {
			parent.reason = "MIG is on, but no instance was found: create one with nvidia-smi mig, or turn MIG off"
		}
		devices = append(devices, parent)
		for _, m := range b.instances {
			devices = append(devices, migDevice(d, b, m))
		}
	}
	return devices
}

func (h *host) nvidiaDevice(b board) device {
	d := device{key: b.key(), uuid: b.uuid, GpuInfo: GpuInfo{
		Vendor: VendorNVIDIA, Library: LibraryCUDA, Index: b.index,
		Name: b.name, PCI: b.pci, Compute: b.compute, Driver: b.driver, Variant: cudaVariant(b),
		TotalMemory: b.total, FreeMemory: b.free,
		UnreliableFreeMemory: h.onWindowsDriver(),
	}}
	jetpack, onJetson := h.jetpack()
	if b.hasNoMemoryFigures() && !b.free.Known() && (onJetson || unifiedPart.MatchString(b.name)) {
		d.unified, d.Integrated, d.SharesHostMemory = true, true, true
		d.Variant = cmp.Or(jetpack, d.Variant)
	} else if b.fault != "" && !b.migOn {
		d.Warnings = []string{"its memory could not be read: " + b.fault}
	}
	if b.compute != "" && majorVersion(b.compute) < 5 {
		d.reason = fmt.Sprintf("compute capability %s is too old: 5.0 or later is needed", b.compute)
	}
	return d
}

func migDevice(d device, b board, m migInstance) device {
	d.key, d.uuid, d.Parent = b.instanceKey(m), m.uuid, b.uuid
	d.Name = strings.TrimSpace(b.name + " MIG " + m.profile)
	d.TotalMemory, d.FreeMemory = m.total, m.free
	if m.gpuInstance != "" {
		d.pool = b.key() + "/" + m.gpuInstance
		// Before driver 470 this was an instance's only name, and CUDA still takes it.
		d.alias = fmt.Sprintf("MIG-%s/%s/%s", b.uuid, m.gpuInstance, m.computeID)
		d.uuid = cmp.Or(d.uuid, d.alias)
	}
	return d
}

// cudaVariant picks the CUDA build. Driver 530 is the first beyond CUDA 12.0.
func cudaVariant(b board) string {
	switch {
	case b.compute != "" && majorVersion(b.compute) < 6:
		return "v11"
	case b.driver == "":
		return ""
	case majorVersion(b.driver) < 530:
		return "v11"
	}
	return "v12"
}
