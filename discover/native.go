package discover

import (
	"context"
	"fmt"

	"github.com/shirou/gopsutil/v4/mem"
)

func nativeMemory(ctx context.Context) (Memory, error) {
	vm, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return Memory{}, fmt.Errorf("host memory: %w", err)
	}
	return Memory{Total: KnownSize(int64(vm.Total)), Available: KnownSize(int64(vm.Available))}, nil
}
