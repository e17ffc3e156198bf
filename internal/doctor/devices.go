package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/discover"
	"github.com/berth-gateway/berth/internal/console"
	"github.com/berth-gateway/berth/internal/units"
)

func (e *exam) checkDevices(ctx context.Context) {
	if !e.managed() && !slices.ContainsFunc(e.config.Servers, func(s config.Server) bool { return len(s.Devices) > 0 }) {
		e.ok("every server declares its memory, so no driver is needed here")
		return
	}
	e.host = discover.New(discover.Options{}).SystemInfo(ctx) // not closed, which would wait for a stuck driver
	for _, text := range e.host.Errors {
		e.warn(text, "repair or reinstall that driver, until `berth devices` shows no error; its devices may be missing meanwhile")
	}
	for _, u := range e.host.Unsupported {
		e.warn(fmt.Sprintf("%s (%s) is not used: %s", u.ID, cmp.Or(u.Name, u.Vendor), u.Reason), "remove that cause if it should serve models")
	}
	if e.config.CPU.Devices > 0 {
		e.checkCPUDevices()
		return
	}
	for _, g := range e.host.GPUs {
		e.checkGPU(g)
	}
	if len(e.host.GPUs) == 0 && e.managed() {
		e.ok("there is no usable GPU, so models will run in host RAM, of which %s is free", e.host.CPU.Available)
	}
}

func (e *exam) checkCPUDevices() {
	cpu := e.config.CPU
	e.largest = cpu.Memory
	if total, known := e.host.CPU.Total.Bytes(); known && cpu.Memory > total/int64(cpu.Devices) {
		e.warn(fmt.Sprintf("the host's %s of RAM is less than %s of %s", e.host.CPU.Total, console.Count(cpu.Devices, "CPU device"), units.Bytes(cpu.Memory)),
			"lower --cpu-devices or --cpu-memory")
		return
	}
	e.ok("%s will share host RAM, of which %s is free", console.Count(cpu.Devices, "CPU device"), e.host.CPU.Available)
}

func (e *exam) checkGPU(g discover.GpuInfo) {
	name := fmt.Sprintf("%s (%s)", g.ID, cmp.Or(g.Name, g.Vendor))
	hasServer := slices.ContainsFunc(e.config.Triton.Vendors, func(v config.Vendor) bool { return strings.EqualFold(v.Name, g.Vendor) })
	switch {
	case e.managed() && g.Vendor != discover.VendorNVIDIA && !hasServer:
		e.warn(name+" is not used, since stock Triton drives only NVIDIA GPUs",
			fmt.Sprintf("name a server for it in triton.vendors, as {name: %s, path: ...}", g.Vendor))
		return
	case !g.FreeMemory.Known():
		e.warn(name+" does not tell its free memory, so footprints cannot be measured there", "give each model its memory under models")
	default:
		e.ok("%s has %s free of %s, with driver %s", name, g.FreeMemory, g.TotalMemory, cmp.Or(g.Driver, "unknown"))
	}
	for _, text := range g.Warnings {
		e.warn(g.ID+": "+text, "see to that, or hide the device from Berth, as with CUDA_VISIBLE_DEVICES")
	}
	if total, _ := g.TotalMemory.Bytes(); e.managed() {
		e.largest = max(e.largest, total)
	}
}
