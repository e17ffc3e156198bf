package fleet

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-gateway/berth/discover"
)

// notStarted is the pid of a managed server before its first run. With 0, every Triton on the host would count as its own.
const notStarted = -1

// gauge reads the memory of one server on this host, and tells its processes from others'.
type gauge struct {
	spec Spec
	host *meter
	pid  atomic.Int64 // of a managed server's current run

	mu sync.Mutex
	// seen holds the processes last counted as the server's. One that a model
	// left behind is no longer its descendant, but its memory is still a leak.
	seen map[identity]bool
}

// identity tells a process from a later one with its pid.
type identity struct {
	pid     int
	started uint64
}

// lineage is what a process's ancestors say about it.
type lineage struct {
	identity
	inServer bool
	model    string // set for a Python worker and its descendants
}

func newGauge(spec Spec, host *meter) *gauge { return &gauge{spec: spec, host: host} }

func (g *gauge) read(ctx context.Context, notBefore time.Time) Reading {
	r := Reading{Taken: time.Now(), Devices: make([]Usage, len(g.spec.Devices))}
	if g.spec.Local {
		if memory, err := g.host.discoverer.HostMemory(ctx); err == nil {
			r.HostFree = memory.Available
		}
	}
	switch g.spec.Devices[0].Kind {
	case Declared:
		r.Devices[0].Problem = "it has only a declared size"
	case CPU:
		r.Devices[0] = g.readCPU(r.HostFree)
	case GPU:
		s := g.host.sample(ctx, notBefore)
		r.Taken = s.taken
		for i, d := range g.spec.Devices {
			r.Devices[i] = s.usage(d.ID)
			r.Devices[i].Itemized = s.itemized
		}
		g.itemize(r.Devices, s.processes)
	}
	return r
}

func (g *gauge) itemize(usages []Usage, processes []discover.ProcessMemory) {
	g.tally(func(count func(*Usage, int, func() int64)) {
		for i, d := range g.spec.Devices {
			for _, p := range processes {
				if p.DeviceID == d.ID {
					count(&usages[i], p.PID, func() int64 { return p.Bytes })
				}
			}
		}
	})
}

func (g *gauge) readCPU(hostFree discover.Size) Usage {
	pids, err := listProcesses()
	if err != nil {
		return Usage{Problem: err.Error()}
	}
	u := Usage{Known: true, Itemized: true}
	g.tally(func(count func(*Usage, int, func() int64)) {
		for _, pid := range pids {
			count(&u, pid, func() int64 { return residentBytes(pid) })
		}
	})
	budget, _ := g.spec.Devices[0].TotalMemory.Bytes()
	u.Free = budget - u.Own
	if free, known := hostFree.Bytes(); known {
		u.Free = min(u.Free, free)
	}
	return u
}

// tally runs one pass over processes, in which count adds a process to a usage if it is the server's.
func (g *gauge) tally(pass func(count func(u *Usage, pid int, bytes func() int64))) {
	g.mu.Lock()
	defer g.mu.Unlock()
	tree, seen := newProcessTree(int(g.pid.Load())), map[identity]bool{}
	pass(func(u *Usage, pid int, bytes func() int64) {
		l := tree.lineage(pid)
		if !l.inServer && !g.seen[l.identity] {
			return
		}
		seen[l.identity] = true
		n := bytes()
		u.Own += n
		if l.inServer && l.model != "" {
			if u.Workers == nil {
				u.Workers, u.PIDs = map[string]int64{}, map[string][]int{}
			}
			u.Workers[l.model] += n
			u.PIDs[l.model] = append(u.PIDs[l.model], pid)
		}
	})
	g.seen = seen
}
