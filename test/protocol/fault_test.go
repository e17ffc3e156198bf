//go:build linux

package protocol

import (
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/test/rig"
	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

var waitsForConnections = regexp.MustCompile(`Found [1-9]\d* HTTP service connections`)

func TestRequestsOutliveWorkersAndServers(t *testing.T) {
	t.Parallel()
	m := rig.Model{Name: "m", Size: rig.GiB}
	berth, gpus := startBerth(t, newRepository(t, m), "")
	client := grpcClient(t, berth.GRPC)
	killWorker := func() { rig.Check(t, syscall.Kill(berth.MustInfer(m).PID, syscall.SIGKILL)) }

	t.Run("a dead worker, which Triton still calls ready", func(t *testing.T) {
		killWorker()
		berth.MustInfer(m)
		killWorker()
		_, err := client.ModelInfer(patient(t), rigRequest(m.Name, 1, nil))
		rig.Check(t, err)
		s := openStream(patient(t), t, berth)
		killWorker()
		s.send(m, 1, nil)
		s.expect(m, 1)
	})

	t.Run("a server that dies in mid-request", func(t *testing.T) {
		rig.WantReply(t, berth.Post("/v2/models/script/infer", scriptJSON("kill-server-once "+filepath.Join(t.TempDir(), "http"))), 200, "DONE")
		_, err := client.ModelInfer(patient(t), scriptRequest("kill-server-once "+filepath.Join(t.TempDir(), "grpc")))
		rig.Check(t, err)
	})

	t.Run("bad input, and names that Triton would take for a second copy", func(t *testing.T) {
		awaitServers(t, berth)
		worker, loads := berth.MustInfer(m).PID, len(gpus.Loads())
		rig.WantReply(t, berth.Post("/v2/models/m/infer", "{"), 500, "failed to parse")
		rig.WantReply(t, berth.Post("/v2/models/m/versions/7/infer", "{}"), 404, "version 7")
		_, err := client.RepositoryModelLoad(patient(t), &pb.RepositoryModelLoadRequest{ModelName: "m/"})
		if status.Code(err) != codes.InvalidArgument || berth.MustInfer(m).PID != worker || len(gpus.Loads()) != loads {
			t.Errorf("got %v, and the loads are %v", err, gpus.Loads())
		}
	})

	t.Run("a shutdown, which idle connections to Triton do not hold up", func(t *testing.T) {
		mark := filepath.Join(t.TempDir(), "mark")
		berth.PostJSON("/v2/models/script/infer", scriptJSON("say warm"), nil)
		var request sync.WaitGroup
		request.Go(func() {
			if reply, err := berth.Do(t.Context(), "POST", "/v2/models/script/infer", scriptJSON("linger "+mark)); err != nil || reply.Status != 200 {
				t.Errorf("got %v and %v", reply, err)
			}
		})
		awaitFile(t, mark)
		berth.Stop()
		request.Wait()
		logs, _ := filepath.Glob(filepath.Join(berth.State, "*", "*.log"))
		for _, file := range logs { // Triton counts its 30 s down in the log while a connection is open
			if text, _ := os.ReadFile(file); waitsForConnections.Match(text) {
				t.Errorf("%s:\n%s", file, text)
			}
		}
		if len(logs) == 0 {
			t.Error("found no log of a Triton")
		}
	})
}
