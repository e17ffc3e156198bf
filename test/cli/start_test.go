//go:build linux

package cli

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
)

// TestANewUsersFirstSteps serves what init writes, and calls it in every way that infer has.
func TestANewUsersFirstSteps(t *testing.T) {
	t.Parallel()
	s := shell{t, rig.NewBerth(t, rig.BerthOptions{Env: []string{"BERTH_SCHEDULER_RECORD=trace"}})}
	dir := filepath.Dir(s.berth.ConfigFile)
	if err := os.Remove(s.berth.ConfigFile); err != nil {
		t.Fatal(err)
	}
	s.ok("init", ".").prints(`^Wrote berth.yaml`, `berth infer iris iris.json`)
	doctor := []string{"doctor", "--http", s.berth.HTTP, "--grpc", s.berth.GRPC}
	s.ok(doctor...).prints(`^ok +triton +Triton 2\.\d+`, `^ok +models +no fault .* 1 onnxruntime`, `^ok +ports .* is free for gRPC`, `^(ok|warn) +shm`)
	s.berth.Restart()

	s.story("JSON", func(s shell) {
		s.ok("infer", "iris", "iris.json").prints(`^species +BYTES \[2 1\] +\[\["setosa"\], \["virginica"\]\]$`)
		s.ok("infer", "iris", "measurements=[5.1, 3.5, 1.4, 0.2]", "--output", "species", "--json").
			prints(`"outputs":\[\{"name":"species","datatype":"BYTES","shape":\[1,1\],"data":\["setosa"\]\}\]`)
		s.exits(1, "infer", "iris", "measurements=[1, 2]").warns(`the model takes \[-1 4\]`)
		s.exits(4, "infer", "rose").warns(`unknown model`)
	})
	s.story("random", func(s shell) {
		s.ok("infer", "iris", "--shape", "measurements=3x4").warns(`random .*measurements`).prints(`^probabilities +FP32 \[3 3\]`)
	})
	s.story("NumPy", func(s shell) {
		numpy := func(code string) {
			cmd := exec.Command(rig.Python(s), "-c", "import numpy as np\n"+code)
			cmd.Dir = dir
			if out, err := cmd.CombinedOutput(); err != nil {
				s.Fatalf("%v: %s", err, out)
			}
		}
		numpy(`np.save("in.npy", np.array([[5.1, 6.7], [3.5, 3.0], [1.4, 5.2], [0.2, 2.3]]).T)`)
		s.ok("infer", "iris", "in.npy", "--save", "out")
		numpy(`assert np.load("out/species.npy").tolist() == [[b"setosa"], [b"virginica"]]
assert np.load("out/probabilities.npy").argmax(1).tolist() == [0, 2]`)
	})
	s.story("a stream", func(s shell) {
		s.exits(1, "infer", "words", "text=one two").warns(`--url grpc://`)
		s.ok("infer", "words", "text=one two", "--url", "grpc://"+s.berth.GRPC).prints(`\Aword .*"one ?"\]\nword .*"two"\]\n\z`)
	})
	s.story("a sequence", func(s shell) {
		s.ok("infer", "running_mean", "value=1", "--param", "sequence_id=7", "--param", "sequence_start=true")
		s.ok("infer", "running_mean", "value=4", "--param", "sequence_id=7", "--param", "sequence_end=true").prints(`\[\[2.5\]\]`)
	})
	s.story("doctor beside it", func(s shell) {
		s.ok(doctor...).prints(`^ok +state +a running Berth`, `is taken, as it should be`)
	})
	s.story("a reload", func(s shell) {
		reload := func(config, logged string) {
			rig.WriteFile(s, s.berth.ConfigFile, config)
			s.berth.Signal(syscall.SIGHUP)
			rig.Eventually(s, logged, func() bool { return strings.Contains(s.berth.Log(), logged) })
		}
		reload("\ufeffmodels:\r\n  - {name: iris, priority: 3}\r\naliases: [{name: flowers, model: iris}]\r\nauth: {keys: [{key: k, role: admin}]}\r\n", "reloaded the")
		reload("models: [{name: iris, priorty: 4}]", `did you mean \"priority\"`)
		s.ok("infer", "flowers", "iris.json").prints(`setosa`)
		s.exits(7, "ps")
		s.ok("ps", "--key", "k").prints(`^iris .* priority 3$`)
	})
	s.story("behind TLS", func(s shell) {
		front := httptest.NewTLSServer(http.StripPrefix("/berth", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.berth.HTTP})))
		defer front.Close()
		rig.WriteFile(s, filepath.Join(dir, "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})))
		s.exits(3, "ps", "--url", front.URL+"/berth").warns(`--tls-ca`)
		s.ok("ps", "--url", front.URL+"/berth", "--tls-ca", "ca.pem", "--key", "k").prints(`^iris +ready`)
		s.ok("infer", "iris", "iris.json", "--url", front.URL+"/berth", "--tls-ca", "ca.pem").prints(`setosa`)
	})
	s.story("it has gone", func(s shell) {
		watch := s.start(false, "ps", "--watch", "--key", "k")
		watch.awaits(`iris`)
		s.berth.Stop()
		watch.awaits(`no Berth answers`)
		watch.interrupt(0)
		s.exits(3, "ps").warns("start one with `berth serve`")
		s.exits(3, "infer", "iris").warns("start one with `berth serve`")
	})
	s.story("what it recorded", func(s shell) {
		s.ok("replay", "trace", "--capacity", "8GiB").prints(`^Cold loads +3, with 0 evictions`)
	})
}

func TestCommandsThatNeedNoGateway(t *testing.T) {
	t.Parallel()
	s := shell{t, rig.NewBerth(t, rig.BerthOptions{})}
	s.story("mistakes", func(s shell) {
		s.exits(2, "lod").warns(`load`)
		s.exits(2, "load").warns(`load needs a MODEL`, "berth load --help")
		s.exits(2, "load", "m", "--memory", "8").warns(`8 has no unit`)
		s.exits(2, "replay", ".").warns(`capacity`)
		s.exits(1, "replay", ".", "--capacity", "0.5").warns(`scheduler.record`)
	})
	s.story("help", func(s shell) {
		for _, name := range []string{"devices", "doctor", "drain", "evict", "explain", "infer", "init", "load", "ps", "replay", "unload", "version"} {
			s.ok(name, "--help").prints(`^Examples:\n  berth `+name, `--json`)
		}
		s.ok("completion", "bash").prints(`__start_berth`)
		s.ok("version", "--json").prints(`"platform": "linux/`)
	})
	s.story("replay", func(s shell) {
		dir := s.TempDir()
		rig.WriteFile(s, filepath.Join(dir, "models.csv"), "model,memory_bytes,load_ms,infer_ms\ndear,100,9000,1\nb,100,100,1\nc,100,100,1\nd,100,100,1\n")
		rig.WriteFile(s, filepath.Join(dir, "trace.csv"), "t_ms,model\n0,dear\n1000,b\n2000,c\n3000,dear\n")
		s.ok("replay", dir, "--capacity", "0.5", "--instant", "--policy", "lru", "--json").prints(`"requests": 4,`, `"cold_loads": 4,`, `"load_ms": 18200\b`)
		s.ok("replay", dir, "--capacity", "50%", "--instant").prints(`^Cold loads +3,`, `\(9200 ms\)`)
		s.ok("replay", dir, "--capacity", "200B", "--devices", "2").prints(`^Wait .* longest 9s$`)
	})
}
