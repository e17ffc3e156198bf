package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/discover"
	"github.com/berth-gateway/berth/internal/embedded"
	"github.com/berth-gateway/berth/internal/launch"
	"github.com/berth-gateway/berth/internal/units"
)

// Host is the servers that a config gives on this machine.
type Host struct {
	Servers []Server
	// Unusable are the devices that were found but get no server, each with the reason as its Note.
	Unusable []Device

	meter *meter
}

// Open discovers the host's devices and describes the servers, but starts none.
// Managed servers will log to logDir. The caller closes the Host.
func Open(ctx context.Context, cfg config.Config, logDir string, log *zap.Logger) (*Host, error) {
	discoverer := discover.New(discover.Options{SkipOpenCL: true})
	system := discoverer.SystemInfo(ctx)
	system.LogDetails(log)

	h := &Host{meter: &meter{discoverer: discoverer}}
	var err error
	if len(cfg.Servers) > 0 {
		err = h.attach(cfg.Servers, system.GPUs)
	} else {
		// A load that hangs keeps one of Triton's load threads until its deadline, and the default is only four.
		args := append([]string{"--model-load-thread-count=16"}, cfg.Triton.Args...)
		err = h.manage(cfg, system, launch.Options{Repositories: cfg.Repository, Args: args, LogDir: logDir, Logger: log})
	}
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// Close releases the drivers' libraries.
func (h *Host) Close() error { return h.meter.discoverer.Close() }

func (h *Host) attach(servers []config.Server, gpus discover.GpuInfoList) error {
	owners := map[string]string{}
	for _, cfg := range servers {
		server, err := newAttached(cfg, gpus, h.meter)
		if err != nil {
			return err
		}
		for _, d := range server.spec.Devices {
			if owner, taken := owners[d.ID]; taken {
				return fmt.Errorf("servers %q and %q both have device %s; list each GPU under one server only", owner, cfg.Name, d.ID)
			}
			owners[d.ID] = cfg.Name
		}
		h.Servers = append(h.Servers, server)
	}
	return nil
}

func (h *Host) manage(cfg config.Config, system discover.SystemInfo, options launch.Options) error {
	var devices []Device
	if cfg.CPU == (config.CPU{}) {
		devices = h.usableGPUs(system, cfg.Triton.Vendors)
		// Devices are found only once, so a driver that hangs for a moment would leave the GPUs idle for good.
		if i := slices.IndexFunc(system.Errors, timedOut); len(devices) == 0 && i >= 0 {
			return fmt.Errorf("cannot tell whether this host has GPUs (%s); start again once `berth devices` answers, "+
				"or serve from RAM with --cpu-devices 1", system.Errors[i])
		}
	}
	// Among several machines, one without a GPU is there to be a gateway.
	if len(devices) == 0 && (cfg.CPU != config.CPU{} || !cfg.Clustered()) {
		var err error
		if devices, err = cpuDevices(cfg.CPU, system); err != nil {
			return err
		}
	}

	for i, device := range devices {
		path, env := cfg.Triton.Path, []string{"CUDA_VISIBLE_DEVICES="}
		options.Name = device.ID
		if device.Kind == GPU {
			options.Name = fmt.Sprintf("gpu%d", i)
			env = slices.Concat(device.EnvWorkarounds, discover.GpuInfoList{device.GpuInfo}.GetVisibleDevicesEnv())
			if own, ok := vendorPath(cfg.Triton.Vendors, device.Vendor); ok {
				path = own
			}
		}
		var err error
		if options.Command, err = embedded.Find(path); err != nil {
			return err
		}
		// The device's variables come last, so that nothing widens a server's view.
		options.Env = slices.Concat(cfg.Triton.Env, env)
		h.Servers = append(h.Servers, newManaged(device, options, h.meter))
	}
	return nil
}

func timedOut(discoveryError string) bool {
	return strings.Contains(discoveryError, "no answer within")
}

// usableGPUs returns the GPUs that a server can drive, and notes the others.
func (h *Host) usableGPUs(system discover.SystemInfo, vendors []config.Vendor) []Device {
	var usable []Device
	for _, gpu := range system.GPUs {
		device := Device{GpuInfo: gpu}
		_, hasCommand := vendorPath(vendors, gpu.Vendor)
		switch {
		case gpu.Vendor != discover.VendorNVIDIA && !hasCommand:
			device.Note = fmt.Sprintf("stock Triton drives only NVIDIA GPUs; name a server for %q under triton.vendors", gpu.Vendor)
		case !gpu.TotalMemory.Known():
			device.Note = "its size cannot be read; run a Triton on it and attach that with a declared `memory`"
		default:
			usable = append(usable, device)
			continue
		}
		h.Unusable = append(h.Unusable, device)
	}
	return usable
}

func vendorPath(vendors []config.Vendor, vendor string) (string, bool) {
	for _, v := range vendors {
		if strings.EqualFold(v.Name, vendor) {
			return v.Path, true
		}
	}
	return "", false
}

// cpuDevices cuts host RAM into budgets.
func cpuDevices(cpu config.CPU, system discover.SystemInfo) ([]Device, error) {
	count, size := int64(max(cpu.Devices, 1)), cpu.Memory
	total, known := system.CPU.Total.Bytes()
	switch {
	case size == 0 && !known:
		return nil, errors.New("the host's RAM cannot be read; give its size with --cpu-memory")
	case size == 0:
		size = total / count
	}

	var note string
	switch {
	case cpu == (config.CPU{}) && len(system.Errors) > 0:
		note = "serving on the CPU, since no GPU could be read: " + strings.Join(system.Errors, "; ")
	case known && size > total/count:
		note = fmt.Sprintf("the CPU devices add up to more than the host's %s, so free RAM limits them first", units.Bytes(total))
	}
	devices := make([]Device, count)
	for i := range devices {
		info := discover.GpuInfo{ID: fmt.Sprintf("cpu%d", i), Vendor: "cpu", Library: "cpu", Name: "CPU", TotalMemory: discover.KnownSize(size)}
		devices[i] = Device{GpuInfo: info, Kind: CPU, Note: note}
	}
	return devices, nil
}
