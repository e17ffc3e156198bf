package discover

import (
	"slices"
	"strconv"
	"strings"
)

// Values of [GpuInfo.Vendor]. A device seen only through OpenCL may have another.
const (
	VendorNVIDIA = "nvidia"
	VendorAMD    = "amd"
	VendorIntel  = "intel"
	VendorApple  = "apple"
)

// Values of [GpuInfo.Library].
const (
	LibraryCUDA   = "cuda"
	LibraryROCm   = "rocm"
	LibraryOneAPI = "oneapi"
	LibraryMetal  = "metal"
	LibraryOpenCL = "opencl"
)

// GpuInfo describes one pool of accelerator memory: a GPU, a MIG instance or a
// partition. Text that no source gives is empty.
type GpuInfo struct {
	// ID is unique on the host. It is the UUID that the device's runtime knows,
	// or, for a device without one, its vendor and its PCI address or index.
	ID      string `json:"id"`
	Vendor  string `json:"vendor"`
	Library string `json:"library"`
	Name    string `json:"name"`
	// Compute is a CUDA compute capability ("9.0") or a gfx target ("gfx90a").
	Compute string `json:"compute"`
	// PCI is the address in lower case, such as "0000:0c:00.0".
	PCI         string `json:"pci"`
	TotalMemory Size   `json:"total_bytes"`
	FreeMemory  Size   `json:"free_bytes"`

	// UnreliableFreeMemory says that FreeMemory may miss other users of the device.
	UnreliableFreeMemory bool `json:"unreliable_free_memory,omitempty"`
	// Integrated says that the device is part of the processor.
	Integrated bool `json:"integrated,omitempty"`
	// SharesHostMemory says that the device's memory is the host's RAM, and so
	// must not be counted a second time.
	SharesHostMemory bool `json:"shares_host_memory,omitempty"`
	// MinimumMemory is how many bytes the runtime needs before any model.
	MinimumMemory int64 `json:"minimum_bytes,omitempty"`

	// Index is the device's number in its library when nothing is hidden; for
	// NVIDIA, in PCI order. MIG instances have their board's. It is -1 for a
	// device that its library does not see.
	Index int `json:"index"`
	// Parent is the UUID of a MIG instance's board.
	Parent string `json:"parent,omitempty"`
	// PCIID is the vendor and device number, such as "1002:740f".
	PCIID string `json:"pci_id,omitempty"`
	// Variant is the build of the library that suits the device, such as "v12".
	Variant string `json:"variant,omitempty"`
	Driver  string `json:"driver,omitempty"`
	// LibraryPaths are the directories in which the device's library was found.
	LibraryPaths []string `json:"library_paths,omitempty"`
	// EnvWorkarounds are KEY=value settings for a process that uses the device.
	EnvWorkarounds []string `json:"env_workarounds,omitempty"`
	// Warnings name what may keep a listed device from working.
	Warnings []string `json:"warnings,omitempty"`
	// Source names what the device's memory is read through, such as "nvml".
	Source string `json:"source,omitempty"`
}

// UnsupportedGpuInfo is a device that is present but cannot be used.
type UnsupportedGpuInfo struct {
	GpuInfo
	Reason string `json:"reason"`
}

// GpuInfoList is a set of devices, in an order that matters to a child process.
type GpuInfoList []GpuInfo

// ByFreeMemory sorts devices by ascending free memory, with unknown lowest.
type ByFreeMemory []GpuInfo

func (s ByFreeMemory) Len() int           { return len(s) }
func (s ByFreeMemory) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }
func (s ByFreeMemory) Less(i, j int) bool { return s[i].FreeMemory.less(s[j].FreeMemory) }

// ByLibrary splits the list into groups that one process can drive: those with
// the same library and variant. Groups and devices keep their order.
func (l GpuInfoList) ByLibrary() []GpuInfoList {
	var groups []GpuInfoList
	for _, g := range l {
		i := slices.IndexFunc(groups, func(group GpuInfoList) bool {
			return group[0].Library == g.Library && group[0].Variant == g.Variant
		})
		if i < 0 {
			groups = append(groups, GpuInfoList{g})
		} else {
			groups[i] = append(groups[i], g)
		}
	}
	return groups
}

// FlashAttentionSupported reports whether the list has devices and all of them
// can run flash attention: Metal, ROCm, or CUDA from compute 6.0 except 7.2.
func (l GpuInfoList) FlashAttentionSupported() bool {
	for _, g := range l {
		cuda := g.Library == LibraryCUDA && majorVersion(g.Compute) >= 6 && g.Compute != "7.2"
		if !cuda && g.Library != LibraryROCm && g.Library != LibraryMetal {
			return false
		}
	}
	return len(l) > 0
}

// majorVersion is the number before the first dot, or 0.
func majorVersion(version string) int {
	major, _, _ := strings.Cut(version, ".")
	n, _ := strconv.Atoi(major)
	return n
}
