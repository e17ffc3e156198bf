package route

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type owner struct{ drained atomic.Int64 }

func (o *owner) Drained()                    { o.drained.Add(1) }
func (*owner) Report(context.Context, Fault) {}

func openSet(n int) (*Set, []*Route, *owner) {
	set, o := new(Set), new(owner)
	var routes []*Route
	for range n {
		r := New(new(Server), o)
		r.Open()
		routes = append(routes, r)
	}
	set.Store(routes)
	return set, routes, o
}

func TestTheLeastBusyRouteIsPicked(t *testing.T) {
	set, routes, _ := openSet(3)
	routes[0].Lease()
	routes[0].Lease()
	routes[2].Lease()
	for range 6 {
		set.Acquire()
	}
	for i, r := range routes {
		if r.InFlight() != 3 {
			t.Errorf("route %d has %d leases, want 3", i, r.InFlight())
		}
	}
}

func TestAClosedRouteDrains(t *testing.T) {
	set, routes, o := openSet(1)
	lease := set.Acquire()
	leaving := lease.Leaving()
	routes[0].Close()
	<-leaving
	if set.Acquire() != nil || routes[0].Idle() || o.drained.Load() != 0 {
		t.Fatal("a closed route took a request, or drained under a lease")
	}
	lease.Release()
	lease.Release()
	if !routes[0].Idle() || o.drained.Load() != 1 {
		t.Errorf("idle: %v, after %d calls of Drained", routes[0].Idle(), o.drained.Load())
	}
}

func TestNoLeaseIsHeldOnceAClosedRouteIsIdle(t *testing.T) {
	set, routes, _ := openSet(1)
	var held atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 20000 {
				if lease := set.Acquire(); lease != nil {
					held.Add(1)
					held.Add(-1)
					lease.Release()
				}
			}
		})
	}
	for range 20000 {
		if routes[0].Close(); routes[0].Idle() && held.Load() != 0 {
			t.Fatal("a lease is held on a route that is closed and idle")
		}
		routes[0].Open()
	}
	wg.Wait()
}

func step(set *Set, s Step) *Route {
	lease := set.Continue(s)
	if lease == nil {
		if lease = set.Acquire(); lease == nil {
			return nil
		}
		lease = set.Begin(s, lease)
	}
	defer lease.Release()
	return lease.Route()
}

func TestASequenceStaysOnItsRouteThroughADrain(t *testing.T) {
	set, _, _ := openSet(3)
	home := step(set, Step{Sequence: "1", Start: true})
	home.Close()
	if step(set, Step{Sequence: "1"}) != home || home.Idle() || home.Sequences() != 1 || home.InFlight() != 0 {
		t.Fatal("the sequence left its route, or does not hold it")
	}
	if step(set, Step{Sequence: "2", Start: true}) == home {
		t.Error("a closed route took a new sequence")
	}
	if step(set, Step{Sequence: "1", End: true}) != home || !home.Idle() {
		t.Error("the last step went astray, or the route is still held")
	}
}

func TestAnIdleSequenceExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set, routes, _ := openSet(1)
		running := set.Begin(Step{Sequence: "running", Start: true}, set.Acquire())
		step(set, Step{Sequence: "idle", Start: true})
		time.Sleep(time.Minute)
		set.Expire(time.Now(), time.Second)
		if n := routes[0].Sequences(); n != 1 {
			t.Errorf("%d sequences are open, want only the one whose step runs", n)
		}
		running.Release()
		set.Forget(routes[0])
		if !routes[0].Idle() {
			t.Error("a forgotten sequence still holds the route")
		}
	})
}
