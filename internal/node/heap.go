package node

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// headroom is how much garbage may gather before it is collected, unless that is below leastGCPercent of the heap.
	headroom       = 24 << 20
	leastGCPercent = 20
)

// keepHeapTight collects sooner as the heap grows, until ctx ends. A large fleet's books
// are most of the heap and hardly change, and Go's default would set aside as much again.
func keepHeapTight(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent := 100; ; {
		metrics.Read(live)
		// In steps of ten, since each change stops the world.
		if next := int(min(max(10*headroom/(live[0].Value.Uint64()+1)*10, leastGCPercent), 100)); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}
