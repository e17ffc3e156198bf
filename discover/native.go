package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
)

// nativeMemory asks the system itself, on hosts without /proc.
func nativeMemory(ctx context.Context) (Memory, error) {
	vm, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return Memory{}, fmt.Errorf("host memory: %w", err)
	}
	return Memory{Total: KnownSize(int64(vm.Total)), Available: KnownSize(int64(vm.Available))}, nil
}

// nativeCPU asks the system itself, on hosts without /proc.
func nativeCPU(ctx context.Context) (CPUInfo, error) {
	cores, coresErr := cpu.CountsWithContext(ctx, false)
	threads, threadsErr := cpu.CountsWithContext(ctx, true)
	if err := errors.Join(coresErr, threadsErr); err != nil {
		return CPUInfo{}, fmt.Errorf("processors: %w", err)
	}
	sockets, _ := cpu.InfoWithContext(ctx) // only for the names
	return evenSockets(sockets, cores, threads, efficiencyCores()), nil
}

// evenSockets shares the host's totals among its sockets.
func evenSockets(sockets []cpu.InfoStat, cores, threads, efficient int) CPUInfo {
	if cores < threads && threads < 2*cores { // only the fast cores have a second thread
		efficient = cmp.Or(efficient, 2*cores-threads)
	}
	if len(sockets) == 0 {
		sockets = []cpu.InfoStat{{}}
	}
	info := CPUInfo{OptimalThreads: cores - efficient}
	n := len(sockets)
	for i, s := range sockets {
		info.Packages = append(info.Packages, CPUPackage{
			ID: strconv.Itoa(i), Vendor: s.VendorID, Name: s.ModelName,
			Cores: cores / n, EfficiencyCores: efficient / n, Threads: threads / n,
		})
	}
	return info
}
