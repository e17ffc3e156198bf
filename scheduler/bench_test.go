package scheduler

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/api"
)

func warm(tb testing.TB, replicas int) *Scheduler {
	w := newWorld(tb)
	for range replicas {
		w.addServer(true, 16*gib)
	}
	w.put(fakeModel{name: "resnet50", size: gib, load: time.Millisecond})
	w.start()
	w.load("resnet50", api.LoadRequest{Replicas: &replicas})
	return w.Scheduler
}

func acquire(tb testing.TB, s *Scheduler) {
	lease, err := s.Acquire(context.Background(), "resnet50")
	if err != nil {
		tb.Fatal(err)
	}
	lease.Release()
}

func TestAWarmAcquireAllocatesOnlyItsLease(t *testing.T) {
	s := warm(t, 2)
	if n := testing.AllocsPerRun(10000, func() { acquire(t, s) }); n > 1 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkAcquire(b *testing.B) {
	for name, replicas := range map[string]int{"1 replica": 1, "4 replicas": 4} {
		b.Run(name, func(b *testing.B) {
			s := warm(b, replicas)
			b.ReportAllocs()
			for b.Loop() {
				acquire(b, s)
			}
		})
	}
	b.Run("a mutex and a map, for comparison", func(b *testing.B) {
		var mu sync.Mutex
		counts := map[string]int{"resnet50": 0}
		for b.Loop() {
			for _, change := range [...]int{1, -1} {
				mu.Lock()
				counts["resnet50"] += change
				mu.Unlock()
			}
		}
	})
	b.Run("parallel", func(b *testing.B) {
		s := warm(b, 4)
		b.ResetTimer()
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				acquire(b, s)
			}
		})
	})
}

// BenchmarkPlan has 10,000 models loaded on 256 devices that are all full, so that each is searched for victims.
func BenchmarkPlan(b *testing.B) {
	w := newWorld(b)
	for range 256 {
		w.addServer(true, 40*gib)
	}
	w.put(fakeModel{name: "new", size: 3 * gib})
	w.start()
	s, now := w.Scheduler, time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range 10000 {
		m, d := s.enlist(fmt.Sprint("m", i)), s.servers[i%256].devices[0]
		m.history.LoadTime = time.Duration(1+i%17) * time.Second
		m.history.Demand.Add(1+i%29, now.Add(-time.Duration(i%1000)*time.Second))
		r := s.newReplica(m, d.server.link)
		r.occupy(d).bytes, r.since = gib, now.Add(-time.Hour)
		r.open()
	}
	b.Run("snapshot", func(b *testing.B) {
		for b.Loop() {
			s.snapshot(now)
		}
	})
	b.Run("plan", func(b *testing.B) {
		snap := s.snapshot(now)
		for b.Loop() {
			if plan := s.plan(snap, &intent{model: s.models["new"]}); len(plan.Evict) == 0 {
				b.Fatal(plan.Summary)
			}
		}
	})
}
