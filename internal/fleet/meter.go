package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/berth-gateway/berth/discover"
)

// meter reads the host's GPUs once for all the servers on it.
type meter struct {
	discoverer *discover.Discoverer

	mu   sync.Mutex
	last sample
}

// sample is one look at every GPU.
type sample struct {
	taken     time.Time
	gpus      discover.GpuInfoList
	err       error
	itemized  bool
	processes []discover.ProcessMemory
}

func (m *meter) sample(ctx context.Context, notBefore time.Time) sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.last.taken.IsZero() && !m.last.taken.Before(notBefore) {
		return m.last
	}

	s := sample{taken: time.Now()}
	var wg sync.WaitGroup
	wg.Go(func() {
		processes, err := m.discoverer.ProcessMemory(ctx)
		s.processes, s.itemized = processes, err == nil
	})
	s.gpus, s.err = m.discoverer.RefreshFreeMemory(ctx)
	wg.Wait()

	// One caller's cancellation says nothing about the GPUs to the next.
	if ctx.Err() == nil {
		m.last = s
	}
	return s
}

// usage is what the sample says of a device's free memory.
func (s sample) usage(id string) Usage {
	for _, gpu := range s.gpus {
		if free, known := gpu.FreeMemory.Bytes(); gpu.ID == id && known {
			return Usage{Known: true, Free: free}
		}
	}
	if s.err != nil {
		return Usage{Problem: s.err.Error()}
	}
	return Usage{Problem: "its driver does not report free memory"}
}
