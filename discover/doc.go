// Package discover reports a host's accelerators, processors and memory.
//
// Make a [Discoverer] with [New], take stock once with [Discoverer.SystemInfo],
// poll [Discoverer.RefreshFreeMemory], and call [Discoverer.Close] at the end.
// Devices come from NVML or nvidia-smi, amdgpu's sysfs files, amd-smi or
// rocm-smi, xpu-smi, and clinfo. None of them has to be installed, and the
// package needs no cgo.
//
// Two rules hold throughout. A source that cannot be read is an error in the
// tool's own words, never an empty list. A figure that cannot be read is an
// unknown [Size], never zero.
//
// On Linux, loading NVML links the program against the C library. The build tag
// nonvml leaves NVML out, for a fully static program that relies on nvidia-smi.
package discover
