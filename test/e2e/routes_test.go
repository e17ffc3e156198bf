//go:build linux

package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

func TestRoutes(t *testing.T) {
	t.Parallel()
	gpus := rig.NewGPUs(t, rig.GPU{Total: 16 * rig.GiB}, rig.GPU{Total: 16 * rig.GiB, Other: 10 * rig.GiB})
	repo := rig.NewRepository(t)
	berth := rig.StartBerth(t, rig.BerthOptions{Repository: repo.Dir, GPUs: gpus, FastLoads: true})

	t.Run("devices are as nvidia-smi shows them", func(t *testing.T) {
		devices := berth.For(t).Devices()
		if len(devices) != 2 {
			t.Fatalf("the devices are %+v, want two", devices)
		}
		for i, d := range devices {
			free := []int64{16 * rig.GiB, 6 * rig.GiB}[i]
			if d.ID != gpus.UUID(i) || d.Health != api.Healthy || *d.TotalBytes != 16*rig.GiB || *d.FreeBytes != free ||
				d.Ledger.OtherBytes != 16*rig.GiB-free || d.Ledger.RoomBytes != free-d.Ledger.ReserveBytes {
				t.Errorf("GPU %d is shown as %+v", i, d)
			}
		}
	})

	t.Run("all waiters share one load", func(t *testing.T) {
		model := repo.Add(rig.Model{Name: "shared", Size: rig.GiB, LoadDelay: time.Second})
		var callers sync.WaitGroup
		waits := make([]string, 32)
		for i := range waits {
			callers.Go(func() {
				answer, err := berth.Infer(model, int64(i))
				if waits[i] = answer.Header.Get("Berth-Wait-Ms"); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		if n := len(gpus.LoadsOf(model.Name)); n != 1 || slices.Max(waits) == "" {
			t.Errorf("it was loaded %d times, with waits of %q", n, waits)
		}
		if warm := berth.For(t).MustInfer(model); warm.Header.Get("Berth-Wait-Ms") != "" || warm.Header.Get("Berth-Device") != warm.GPU {
			t.Errorf("a warm request on %s has the headers %v", warm.GPU, warm.Header)
		}
	})

	t.Run("readiness loads nothing, and metadata does", func(t *testing.T) {
		berth, model := berth.For(t), repo.Add(rig.Model{Name: "asked", Size: rig.GiB})
		wantLoads := func(after string, want int) {
			t.Helper()
			if got := len(gpus.LoadsOf(model.Name)); got != want {
				t.Errorf("after %s it has been loaded %d times, want %d", after, got, want)
			}
		}
		rig.WantReply(t, berth.Get("/v2/models/asked/ready"), http.StatusOK, "")
		var index []struct{ Name, State string }
		if berth.PostJSON("/v2/repository/index", "", &index); !slices.Contains(index, struct{ Name, State string }{"asked", "READY"}) {
			t.Errorf("the index is %v", index)
		}
		wantLoads("readiness and the index", 0)
		rig.Mentions(t, berth.Get("/v2/models/asked").Body, `"name":"asked"`, `"INPUT"`)
		wantLoads("its metadata", 1)
		rig.Mentions(t, berth.Get("/v2/models/asked/config").Body, `"backend":"python"`)
		rig.Mentions(t, berth.Get("/v2").Body, `"extensions"`)
	})

	t.Run("load, evict and unload", func(t *testing.T) {
		berth, model := berth.For(t), repo.Add(rig.Model{Name: "ResNet-50.v2", Size: rig.GiB})
		expect := func(after string, state api.ModelState, holding ...int) {
			t.Helper()
			if got := berth.Model(model.Name).State; got != state || !slices.Equal(gpus.Holding(model.Name), holding) {
				t.Errorf("after %s it is %s on %v, want %s on %v", after, got, gpus.Holding(model.Name), state, holding)
			}
		}
		loaded := berth.Load(model.Name, fmt.Sprintf(`{"device": %q}`, gpus.UUID(1)))
		if loaded.Plan.Device != gpus.UUID(1) || loaded.FootprintSource != api.Measured || len(loaded.Replicas) != 1 {
			t.Errorf("the load answered %+v", loaded)
		}
		expect("a load", api.ModelReady, 1)
		berth.Evict(model.Name)
		expect("an eviction", api.ModelCold)
		berth.MustInfer(model)
		expect("a request", api.ModelReady, 0)
		berth.Unload(model.Name)
		berth.Refuses(model, http.StatusNotFound, "Request for unknown model", "berth load")
		expect("an unload", api.ModelOff)
		berth.Load(model.Name, "")
		expect("another load", api.ModelReady, 0)
	})

	t.Run("bad calls", func(t *testing.T) {
		berth := berth.For(t)
		repo.Add(rig.Model{Name: "wide", Size: 8 * rig.GiB})
		for _, action := range []string{"load", "unload", "evict"} {
			berth.RefusesPost("/admin/v1/models/nobody/"+action, "", http.StatusNotFound, "nobody")
		}
		berth.RefusesPost("/admin/v1/models/wide/load", `{"device": "GPU-ff"}`, http.StatusNotFound, gpus.UUID(0))
		berth.RefusesPost("/admin/v1/models/wide/load", `{"replicas": 3}`, http.StatusBadRequest, "3 replicas")
		refusal := berth.RefusesPost("/admin/v1/models/wide/load", fmt.Sprintf(`{"device": %q, "pinned": true}`, gpus.UUID(1)),
			http.StatusServiceUnavailable, "it needs", "free")
		if refusal.Header.Get("Retry-After") == "" || berth.Model("wide").Pinned {
			t.Errorf("the refusal has the headers %v, and left %+v", refusal.Header, berth.Model("wide"))
		}
	})

	berth.AwaitTrueLedger()
}
