package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// RefreshFreeMemory returns the GPUs of the last SystemInfo, in the same order,
// with their free memory read anew. A device that could not be read is still in
// the list, with unknown FreeMemory, and the error says why. One for which no
// source has ever had a figure is unknown without an error. An empty list comes
// with an error if a source could not be read. Before any SystemInfo, it runs one.
//
// It starts at most one process for each vendor, or for each Intel device, and
// none where NVML or sysfs has the figures.
func (d *Discoverer) RefreshFreeMemory(ctx context.Context) (GpuInfoList, error) {
	devices, err := d.devices(ctx)
	bySource := make(map[*guard][]device)
	for _, dev := range devices {
		if !dev.unified {
			bySource[dev.reader] = append(bySource[dev.reader], dev)
		}
	}
	var (
		wg   sync.WaitGroup
		mu   sync.Mutex
		free = make(map[*guard]map[string]Size)
	)
	for g, own := range bySource {
		wg.Go(func() {
			figures, readErr := readFree(ctx, g, own)
			mu.Lock()
			defer mu.Unlock()
			free[g], err = figures, errors.Join(err, readErr)
		})
	}
	wg.Wait()

	var mem Memory
	if slices.ContainsFunc(devices, func(dev device) bool { return dev.SharesHostMemory }) {
		var memErr error
		mem, memErr = d.HostMemory(ctx)
		err = errors.Join(err, d.host.unlessLeftOut(memErr))
	}
	list := make(GpuInfoList, len(devices))
	for i, dev := range devices {
		list[i] = dev.info()
		list[i].FreeMemory = dev.freeWithin(free[dev.reader][dev.key], mem)
	}
	return list, err
}

// readFree makes sure that a figure which goes missing comes with an error.
func readFree(ctx context.Context, g *guard, devices []device) (map[string]Size, error) {
	free, err := call(ctx, g, func(ctx context.Context) (map[string]Size, error) { return g.readFree(ctx, devices) })
	var missing error
	for _, d := range devices {
		if d.FreeMemory.Known() && !free[d.key].Known() {
			missing = errors.Join(missing, fmt.Errorf("%s: no free memory figure for %s", g.name(), d.ID))
		}
	}
	return free, cmp.Or(err, missing)
}
