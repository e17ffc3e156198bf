package discover

import "context"

// GetCPUDetails returns the host's processors and memory.
func (d *Discoverer) GetCPUDetails(ctx context.Context) (CPUInfo, error) {
	mem, err := d.HostMemory(ctx)
	return CPUInfo{Memory: mem, Limit: d.host.cpuQuota()}, err
}
