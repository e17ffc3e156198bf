//go:build linux

package cluster

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

func TestAnAgentJoinsAGatewayWithoutEtcd(t *testing.T) {
	t.Parallel()
	repo := rig.NewRepository(t, first)
	g := rig.NewBerth(t, rig.BerthOptions{Repository: repo.Dir, Key: adminKey, Config: keys + "cluster: {dedicated: true}"})
	g.Launch()
	h := startHost(t, "a", repo, g)
	awaitDevices(t, g, 1)
	worker := g.MustInfer(first).PID

	g.Restart()
	if g.MustInfer(first).PID != worker {
		t.Error("the gateway's restart cost the agent its model")
	}

	twin := &host{name: "twin", command: h.command, logFile: filepath.Join(t.TempDir(), "twin.log")}
	twin.watch(t)
	rig.Eventually(t, "a second agent of that name to be told", func() bool { return strings.Contains(twin.log(), "its own --name") })
}

func TestAnAgentJoinsOverTLS(t *testing.T) {
	rig.Long(t)
	t.Parallel()
	cert, key := rig.SelfSigned(t)
	g := rig.NewBerth(t, rig.BerthOptions{Config: keys + fmt.Sprintf("cluster: {dedicated: true}\nlisten: {tls: {cert: %s, key: %s}}", cert, key)})
	g.Launch()
	url, keyFile := "https://"+g.HTTP, filepath.Join(t.TempDir(), "key")
	rig.WriteFile(t, keyFile, agentKey+"\r\n")
	h := &host{name: "a", logFile: filepath.Join(t.TempDir(), "agent.log"), command: func() *exec.Cmd {
		return g.Command("agent", "--join", url, "--tls-ca", cert, "--key-file", keyFile, "--name", "a", "--config", "/dev/null",
			"--models", rig.NewRepository(t, first).Dir, "--cpu-memory", "1GiB")
	}}
	h.watch(t)
	rig.Eventually(t, "its model and its device to show", func() bool {
		output, _ := g.Command("ps", "--json", "--url", url, "--tls-ca", cert, "--key", adminKey).Output()
		return strings.Contains(string(output), `"a:cpu0"`) && strings.Contains(string(output), `"first"`)
	})
}

func TestMovingFromOneHostToEtcd(t *testing.T) {
	t.Parallel()
	options := rig.BerthOptions{Repository: rig.NewRepository(t, first, second).Dir, GPUs: rig.NewGPUs(t, rig.GPU{Total: 16 * rig.GiB}), FastLoads: true}
	alone := rig.StartBerth(t, options)
	alone.Load(first.Name, `{"pinned": true}`)
	alone.Unload(second.Name)
	backup, url := filepath.Join(t.TempDir(), "backup.json"), "etcd://"+rig.StartEtcd(t, "http").Addr+"/ml"
	state := func(want string, args ...string) string {
		t.Helper()
		output, _ := alone.Command(append([]string{"state"}, args...)...).CombinedOutput()
		rig.Mentions(t, string(output), want)
		return string(output)
	}

	state("stop that first", "export", "--state", alone.State)
	alone.Stop()
	state("there is no state", "export", "--state", alone.State+"-mistyped")
	exported := state(`"pinned": true`, "export", "--state", alone.State)
	for text, complaint := range map[string]string{exported[:len(exported)/2]: "cut short", "{}": "not a back-up", `{"berth_state": 99}`: "newer Berth"} {
		rig.WriteFile(t, backup, text)
		state(complaint, "import", "--state", url, backup)
	}
	rig.WriteFile(t, backup, `{"berth_state": 1, "buckets": {"drained": {"gone": true}}}`)
	state("imported 1 ", "import", "--state", url, backup)
	rig.WriteFile(t, backup, "\uFEFF"+strings.ReplaceAll(exported, "\n", "\r\n"))
	state("--replace", "import", "--state", url, backup)
	state("imported", "import", "--state", url, "--replace", backup)
	if again := state("", "export", "--state", url); again != exported {
		t.Errorf("etcd holds\n%s\nand not\n%s", again, exported)
	}

	// The host's GPU now serves through an agent inside the gateway, so a second gateway reaches it too.
	options.State = url
	moved, other := rig.StartBerth(t, options), rig.StartBerth(t, rig.BerthOptions{State: url})
	other.MustInfer(first)
	if m := other.Model(first.Name); !m.Pinned || m.FootprintSource != api.Measured || other.Model(second.Name).State != api.ModelOff {
		t.Errorf("the settings did not come along: %+v", other.Models())
	}
	state("stop them first", "import", "--state", url, "--replace", backup)
	moved.Stop()
	rig.Eventually(t, "the other gateway to lead, without that host", func() bool { return len(other.Devices()) == 0 })
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func TestAServerFromDNS(t *testing.T) {
	t.Parallel()
	gpus, repo := rig.NewGPUs(t, rig.GPU{Total: 16 * rig.GiB}), rig.NewRepository(t, first)
	triton := rig.StartTriton(t, rig.TritonOptions{Repository: repo.Dir, GPUs: gpus, Explicit: true, FastLoads: true})
	// Triton reads its GPU metrics from a driver, so these stand in for them.
	var other atomic.Int64
	metrics := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for name, bytes := range map[string]int64{"total": 16 * rig.GiB, "used": other.Load()} {
			fmt.Fprintf(w, "# TYPE nv_gpu_memory_%s_bytes gauge\nnv_gpu_memory_%[1]s_bytes{gpu_uuid=%q} %d\n", name, gpus.UUID(0), bytes)
		}
	}))
	defer metrics.Close()
	g := rig.StartBerth(t, rig.BerthOptions{Config: fmt.Sprintf("cluster: {dns: [{name: localhost, http_port: %s, grpc_port: %s, metrics_port: %s}]}",
		portOf(triton.HTTP), portOf(triton.GRPC), portOf(metrics.Listener.Addr().String()))})
	shows := func(server string, free int64) func() bool {
		return func() bool {
			d := g.Devices()
			return len(d) == 1 && d[0].ID == gpus.UUID(0) && d[0].Server == server && d[0].FreeBytes != nil && *d[0].FreeBytes == free
		}
	}
	worker := g.MustInfer(first).PID
	other.Store(10 * rig.GiB)
	rig.Eventually(t, "the memory in its metrics", shows("localhost@127.0.0.1", 6*rig.GiB))

	shell := rig.NewBerth(t, rig.BerthOptions{GPUs: gpus, Config: fmt.Sprintf("servers: [{name: triton, http: %q, grpc: %q, devices: local}]", triton.HTTP, triton.GRPC)})
	beside := &host{name: "pod", logFile: filepath.Join(t.TempDir(), "agent.log"), command: func() *exec.Cmd { return shell.Command("agent", "--join", g.URL, "--name", "pod") }}
	beside.watch(t)
	rig.Eventually(t, "the memory that an agent beside it reads", shows("pod:triton", 15*rig.GiB))
	if g.MustInfer(first).PID != worker {
		t.Error("the model was loaded again")
	}
}

// This is the shape of docker-compose.cluster.yml.
func TestGatewaysShareAnAttachedTriton(t *testing.T) {
	rig.Long(t)
	t.Parallel()
	repo := rig.NewRepository(t, first, second)
	triton := rig.StartTriton(t, rig.TritonOptions{Repository: repo.Dir, Explicit: true, FastLoads: true})
	options := rig.BerthOptions{
		Repository: repo.Dir, State: "etcd://" + rig.StartEtcd(t, "http").Addr,
		Config: fmt.Sprintf("servers: [{http: %q, grpc: %q, memory: 8GiB}]", triton.HTTP, triton.GRPC),
	}
	leader, follower := rig.StartBerth(t, options), rig.StartBerth(t, options)
	load := startTraffic(t, []*rig.Berth{follower}, first)
	worker := leader.MustInfer(first).PID
	leader.Stop()
	follower.MustInfer(second)
	if load.finish(t); follower.MustInfer(first).PID != worker {
		t.Error("the change of leader cost the Triton its model")
	}
}
