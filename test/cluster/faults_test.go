//go:build linux

package cluster

import (
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/berth-gateway/berth/test/rig"
)

func cold(n int) rig.Model { return rig.Model{Name: fmt.Sprint("cold", n), Size: rig.GiB} }

func TestGatewayFaults(t *testing.T) {
	t.Parallel()
	c := startCluster(t, true, first, second, counter, cold(1), cold(2), cold(3))
	t.Run("the leader is killed", c.losesLeader)
	t.Run("the leader freezes and wakes", c.freezesLeader)
	t.Run("etcd stops", c.losesEtcd)
}

func TestHostFaults(t *testing.T) {
	t.Parallel()
	c := startCluster(t, false, first, second)
	t.Run("killed", func(t *testing.T) { c.losesHost(t, func(h *host) { h.kill() }, func(h *host) { h.start(t) }) })
	// A stopped agent answers nothing and closes nothing, while its Triton keeps the models: a host behind a broken link.
	t.Run("cut off", func(t *testing.T) {
		c.losesHost(t, func(h *host) { h.signal(t, syscall.SIGSTOP) }, func(h *host) { h.signal(t, syscall.SIGCONT) })
	})
}

func (c *cluster) loadedOnce(t *testing.T, models ...rig.Model) {
	t.Helper()
	for _, m := range models {
		if n := c.loads(m); n != 1 {
			t.Errorf("%s was loaded %d times", m.Name, n)
		}
	}
}

func (c *cluster) losesLeader(t *testing.T) {
	leader, follower := c.roles(t)
	survivor := []*rig.Berth{follower}
	load := startTraffic(t, survivor, first, second)
	// These begin before the second replica comes, so some are away from their home when the leader dies.
	open := sequences{}.more(8)
	open.step(t, c.gateways, false)
	post(t, leader, "models/counter/load", `{"replicas": 2}`)
	open.step(t, c.gateways, false)

	leader.Kill()
	killed := time.Now()
	open.step(t, survivor, false)
	infer(t, follower, cold(1))
	figure(t, "from the leader's death to a cold model's answer", time.Since(killed), 10*time.Second)

	leader.Launch()
	c.awaitWhole(t)
	open.step(t, c.gateways, false)
	open.step(t, c.gateways, true)
	load.finish(t)
	c.loadedOnce(t, first, second, cold(1))
}

func (c *cluster) freezesLeader(t *testing.T) {
	leader, follower := c.roles(t)
	load := startTraffic(t, []*rig.Berth{follower}, first, second)
	leader.Signal(syscall.SIGSTOP)
	frozen := time.Now()
	infer(t, follower, cold(2))
	figure(t, "from the leader's freezing to a cold model's answer", time.Since(frozen), 10*time.Second)

	// It wakes with books on which the model is cold, and must not act on them.
	leader.Signal(syscall.SIGCONT)
	infer(t, leader, cold(2))
	c.awaitWhole(t)
	if now, _ := c.roles(t); now != follower {
		t.Error("the deposed leader leads again")
	}
	load.finish(t)
	c.loadedOnce(t, first, second, cold(2))
}

func (c *cluster) losesEtcd(t *testing.T) {
	load := startTraffic(t, c.gateways, first, second)
	g := c.gateways[0]
	c.etcd.Kill()
	stopped := time.Now()
	rig.Eventually(t, "the leader to step down", func() bool { return len(g.Model(first.Name).Warnings) > 0 })
	for _, path := range []string{"/v2/health/ready", "/v2/models/first/ready", "/v2/models/first", "/v2/models/first/config"} {
		if reply := g.Get(path); reply.Status != 200 {
			t.Errorf("%s: %v", path, reply)
		}
	}
	_, err := g.Send(t.Context(), rig.Request{Model: cold(3), Input: []int64{1}, Parameters: map[string]any{"timeout": 500_000}})
	rig.Mentions(t, fmt.Sprint(err), "503")
	if figures {
		_, err = g.Infer(cold(3))
		rig.Mentions(t, fmt.Sprint(err), "503", "no gateway leads", "etcd")
		time.Sleep(time.Until(stopped.Add(time.Minute)))
	}

	c.etcd.Start()
	back := time.Now()
	rig.Eventually(t, "a cold load", func() bool { _, err := g.Infer(cold(3)); return err == nil })
	figure(t, "from etcd's return to a cold model's answer", time.Since(back), 15*time.Second)
	load.finish(t)
	c.loadedOnce(t, first, second, cold(3))
}

func (c *cluster) losesHost(t *testing.T, fail, mend func(*host)) {
	load := startTraffic(t, c.gateways, first, second)
	g, h := c.gateways[0], c.holding(first)[0]
	fail(h)
	failed := time.Now()
	var answer rig.Answer
	rig.Eventually(t, "an answer from elsewhere", func() bool { answer = infer(t, g, first); return answer.GPU != h.gpus.UUID(0) })
	took := time.Since(failed)
	waited, _ := strconv.Atoi(answer.Header.Get("Berth-Wait-Ms"))
	loadTime := time.Duration(min(int64(waited), g.Model(first.Name).LoadMs)) * time.Millisecond
	figure(t, fmt.Sprintf("from the host's loss to an answer elsewhere, with a load of %v", loadTime), took, 5*time.Second+loadTime)

	mend(h)
	c.awaitWhole(t)
	for _, m := range []rig.Model{first, second} {
		rig.Eventually(t, "one copy of "+m.Name+", on the books as on the GPUs", func() bool {
			replicas, hosts := g.Model(m.Name).Replicas, c.holding(m)
			return len(replicas) == 1 && len(hosts) == 1 && slices.Equal(hosts[0].gpus.Holding(m.Name), []int{0}) && replicas[0].Device == hosts[0].gpus.UUID(0)
		})
	}
	load.finish(t)
}
