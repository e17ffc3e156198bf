package discover

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// GetVisibleDevicesEnv returns the KEY=value settings that show a child process
// these devices and no others of their libraries. Append them to the child's
// environment, where they override what it inherits. Libraries with no device in
// the list are left alone, and EnvWorkarounds are not included.
func (l GpuInfoList) GetVisibleDevicesEnv() []string {
	return slices.Concat(
		cudaEnv(l.ofLibrary(LibraryCUDA)),
		rocmEnv(l.ofLibrary(LibraryROCm), runtime.GOOS),
		levelZeroEnv(l.ofLibrary(LibraryOneAPI)),
	)
}

func (l GpuInfoList) ofLibrary(library string) GpuInfoList {
	return slices.DeleteFunc(slices.Clone(l), func(g GpuInfo) bool { return g.Library != library })
}

func cudaEnv(l GpuInfoList) []string {
	if len(l) == 0 {
		return nil
	}
	env := []string{"CUDA_VISIBLE_DEVICES=" + l.join(uuidOrIndex)}
	if slices.ContainsFunc(l, func(g GpuInfo) bool { return !isRuntimeUUID(g.ID) }) {
		env = append(env, "CUDA_DEVICE_ORDER=PCI_BUS_ID") // the order that Index counts in
	}
	return env
}

func rocmEnv(l GpuInfoList, goos string) []string {
	if len(l) == 0 {
		return nil
	}
	if goos == "windows" {
		return []string{"HIP_VISIBLE_DEVICES=" + l.join(index)}
	}
	// HIP and OpenCL number what ROCr leaves, so lists inherited for the whole
	// host would hide the very devices that were chosen.
	all := make([]string, len(l))
	for i := range l {
		all[i] = strconv.Itoa(i)
	}
	return []string{
		"ROCR_VISIBLE_DEVICES=" + l.join(uuidOrIndex),
		"HIP_VISIBLE_DEVICES=" + strings.Join(all, ","),
		"GPU_DEVICE_ORDINAL=" + strings.Join(all, ","),
	}
}

func levelZeroEnv(l GpuInfoList) []string {
	if len(l) == 0 {
		return nil
	}
	// Index counts whole cards in PCI order, neither of which is the default.
	return []string{
		"ZE_AFFINITY_MASK=" + l.join(index),
		"ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE",
		"ZE_ENABLE_PCI_ID_DEVICE_ORDER=1",
	}
}

func (l GpuInfoList) join(name func(GpuInfo) string) string {
	names := make([]string, len(l))
	for i, g := range l {
		names[i] = name(g)
	}
	return strings.Join(names, ",")
}

func index(g GpuInfo) string { return strconv.Itoa(g.Index) }

func uuidOrIndex(g GpuInfo) string {
	if isRuntimeUUID(g.ID) {
		return g.ID
	}
	return index(g)
}

// isRuntimeUUID reports whether CUDA or ROCr would take id as a device's name.
func isRuntimeUUID(id string) bool {
	return strings.HasPrefix(id, "GPU-") || strings.HasPrefix(id, "MIG-")
}
