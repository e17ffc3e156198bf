//go:build unix

package discover

import (
	"os/exec"
	"slices"
	"testing"
)

const (
	clJSON = `{"platforms": [{"CL_PLATFORM_NAME": "AMD APP"}, {"CL_PLATFORM_NAME": "rusticl"}, {"CL_PLATFORM_NAME": "empty"}], "devices": [
	{"online": [{"CL_DEVICE_NAME": "gfx1100", "CL_DEVICE_BOARD_NAME_AMD": "Radeon RX 7900", "CL_DEVICE_VENDOR_ID": 4098, "CL_DEVICE_TYPE": {"raw": 4},
		"CL_DEVICE_TOPOLOGY_AMD": "PCI-E, 0000:ffffffc3:00.0", "CL_DEVICE_GLOBAL_MEM_SIZE": 21474836480, "CL_DEVICE_GLOBAL_FREE_MEMORY_AMD": [10485760, 1]}]},
	{"online": [{"CL_DEVICE_NAME": "AMD Radeon (radeonsi)", "CL_DEVICE_VENDOR_ID": 4098, "CL_DEVICE_TYPE": {"raw": 4},
		"CL_DEVICE_PCI_BUS_INFO_KHR": "PCI-E, 0000:c3:00.0", "CL_DEVICE_GLOBAL_MEM_SIZE": "<printDeviceInfo:1: get size : error -30>"}]},
	{"online": []}]}`
	clRaw = `#PLATFORMS 1
  CL_PLATFORM_NAME    NVIDIA CUDA
[NV/*]  CL_PLATFORM_NAME  NVIDIA CUDA
[NV/0]  CL_DEVICE_NAME    NVIDIA L4
[NV/0]  CL_DEVICE_TYPE    CL_DEVICE_TYPE_GPU
[NV/0]  CL_DEVICE_VENDOR_ID  0x10de
[NV/0]  CL_DEVICE_GLOBAL_MEM_SIZE  1073741824
[NV/1]  CL_DEVICE_NAME    NVIDIA L4
`
	clList = "Platform #0: NVIDIA CUDA\n +-- Device #0: NVIDIA L4\n `-- Device #1: NVIDIA L4\nPlatform #1: PoCL\n `-- Device #0: cpu-haswell-AMD EPYC\n"
)

func TestClinfoListsAGPUOfTwoPlatformsOnce(t *testing.T) {
	m := newMachine(t)
	m.tool("clinfo", "--json", clJSON)
	d := m.open()
	info := d.SystemInfo(t.Context())
	equal(t, "devices", refreshed(t, d), []string{"amd-0000:c3:00.0 10.0 GiB/20.0 GiB"})
	equal(t, "details", []string{info.GPUs[0].Name, info.GPUs[0].Compute, info.GPUs[0].Library}, []string{"Radeon RX 7900", "gfx1100", "opencl"})
	equal(t, "platforms", info.OpenCL[1:], []OpenCLPlatform{
		{Name: "rusticl", Devices: []OpenCLDevice{{Name: "AMD Radeon (radeonsi)", Type: "gpu", PCI: "0000:c3:00.0"}}},
		{Name: "empty"},
	})
}

func TestClinfoBeforeJSON(t *testing.T) {
	m := newMachine(t)
	m.tool("clinfo", "--raw", clRaw)
	d := m.open()
	equal(t, "errors", d.SystemInfo(t.Context()).Errors, nil)
	m.runs("clinfo")
	equal(t, "devices", refreshed(t, d), []string{"nvidia-0 unknown/1.0 GiB", "nvidia-1 unknown/unknown"})
	equal(t, "runs to refresh what has no figure", m.runs("clinfo"), nil)
}

func TestClinfoWithoutPlatforms(t *testing.T) {
	m := newMachine(t)
	m.tool("clinfo", "--json", `{ "platforms" : [ ], "icd_loader" : {} }`)
	equal(t, "system", m.info(), SystemInfo{})
}

func TestRealClinfo(t *testing.T) {
	if out, _ := exec.Command("clinfo", "-l").Output(); !slices.ContainsFunc(parseClinfoList(string(out)), isPoCL) {
		t.Skip("needs clinfo and the PoCL driver (Debian: clinfo, pocl-opencl-icd)")
	}
	for _, format := range []string{"--json", "--raw", "-l"} {
		out, err := exec.Command("clinfo", format).Output()
		if err != nil {
			t.Fatal(err)
		}
		platforms, _ := parseClinfo(string(out))
		inv := openCLInventory(slices.DeleteFunc(platforms, func(p clPlatform) bool { return !isPoCL(p) }))
		if len(inv.devices) == 0 {
			t.Fatalf("%s: no PoCL device", format)
		}
		listed := inv.platforms[0].Devices[0]
		equal(t, format+" type", listed.Type, "cpu")
		equal(t, format+" has a size", listed.TotalMemory.Known(), format != "-l")
		contains(t, format+" reason", inv.devices[0].reason, "not a GPU")
	}
}

func isPoCL(p clPlatform) bool { return p.name == "Portable Computing Language" }

func TestSkipOpenCL(t *testing.T) {
	m := newMachine(t)
	m.tool("clinfo", "*", clJSON)
	New(Options{Root: m.root, Env: []string{"PATH=" + m.bin}, SkipOpenCL: true}).SystemInfo(t.Context())
	equal(t, "runs", m.runs("clinfo"), nil)
}

func TestOpenCLVendorIsNamedBeforeItIsNumbered(t *testing.T) {
	pocl := map[string]string{"CL_DEVICE_VENDOR": "AuthenticAMD", "CL_DEVICE_VENDOR_ID": "0x8086"}
	equal(t, "vendor", openCLVendor(pocl, "Portable Computing Language"), VendorAMD)
}

func TestEmulatedFPGAIsNoDevice(t *testing.T) {
	m := newMachine(t)
	m.tool("clinfo", "-l", "Platform #0: Intel(R) FPGA Emulation Platform\n `-- Device #0: Intel(R) FPGA Emulation Device\n")
	contains(t, "reasons", reasons(m.info()), "on the host's CPU")
}
