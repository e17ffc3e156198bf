//go:build linux

package scheduler_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/berth-gateway/berth/test/rig"
)

// An operator does all that is meant to be harmless, while callers want more models than fit.
func TestNoRequestFailsUnderChurn(t *testing.T) {
	rig.Long(t)
	onBothKindsOfServer(t, []int64{8, 8}, func(s *site, servers string) {
		var plain []rig.Model
		for i, size := range []int64{1, 2, 2, 3, 4, 5} {
			plain = append(plain, s.repo.Add(rig.Model{Name: fmt.Sprint("model", i), Size: size * GiB, InferDelay: 30 * time.Millisecond}))
		}
		all := append([]rig.Model{
			s.repo.Add(rig.Ensemble("first", plain[0], plain[1])),
			s.repo.Add(rig.Ensemble("second", plain[1], plain[3])),
		}, plain...)
		s.start(servers + "scheduler: {min_stay: 300ms, scale_up_after: 300ms}\nmodels: [{name: model0, max_replicas: 2}]")
		stop := rig.Traffic(s.t, 5, func() error { return s.Calls(all[rand.IntN(len(all))])() })

		shared := plain[1]
		s.use(shared)
		shared.Config = "# touched"
		s.repo.Add(shared)
		s.Evict("second")
		s.drain(1, false)
		s.Load("second", "")
		s.drain(1, true)
		s.loadOn(plain[2], 1)
		stop()
		s.AwaitTrueLedger()
	})
}
