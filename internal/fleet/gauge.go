package fleet

import (
	"context"
	"slices"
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
	model    string // set for a Python worker in the server, and its descendants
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

// itemize adds the server's processes to the usages of its GPUs.
func (g *gauge) itemize(usages []Usage, processes []discover.ProcessMemory) {
	var pids []int
	for _, p := range processes {
		if g.deviceIndex(p.DeviceID) >= 0 {
			pids = append(pids, p.PID)
		}
	}
	own := g.own(pids)
	for _, p := range processes {
		model, isOwn := own[p.PID]
		if i := g.deviceIndex(p.DeviceID); i >= 0 && isOwn {
			usages[i].add(p.PID, model, p.Bytes)
		}
	}
}

func (g *gauge) deviceIndex(id string) int {
	return slices.IndexFunc(g.spec.Devices, func(d Device) bool { return d.ID == id })
}

func (g *gauge) readCPU(hostFree discover.Size) Usage {
	pids, err := listProcesses()
	if err != nil {
		return Usage{Problem: err.Error()}
	}
	u := Usage{Known: true, Itemized: true}
	own := g.own(pids)
	for _, pid := range pids {
		if model, isOwn := own[pid]; isOwn {
			u.add(pid, model, residentBytes(pid))
		}
	}
	budget, _ := g.spec.Devices[0].TotalMemory.Bytes()
	u.Free = budget - u.Own
	if free, known := hostFree.Bytes(); known {
		u.Free = min(u.Free, free)
	}
	return u
}

// own picks the server's processes. Each maps to the model whose Python worker it belongs to, or to "".
func (g *gauge) own(pids []int) map[int]string {
	g.mu.Lock()
	defer g.mu.Unlock()
	tree := newProcessTree(int(g.pid.Load()))
	own, seen := map[int]string{}, map[identity]bool{}
	for _, pid := range pids {
		if l := tree.lineage(pid); l.inServer || g.seen[l.identity] {
			own[pid], seen[l.identity] = l.model, true
		}
	}
	g.seen = seen
	return own
}

func (u *Usage) add(pid int, model string, bytes int64) {
	u.Own += bytes
	if model == "" {
		return
	}
	if u.Workers == nil {
		u.Workers, u.PIDs = map[string]int64{}, map[string][]int{}
	}
	u.Workers[model] += bytes
	u.PIDs[model] = append(u.PIDs[model], pid)
}
