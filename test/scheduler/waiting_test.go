//go:build linux

package scheduler_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

func TestALoadGoesOnWhenItsCallersGiveUp(t *testing.T) {
	rig.Long(t)
	s := newSite(t, 8)
	left := s.repo.Add(rig.Model{Name: "left", Size: GiB, LoadDelay: time.Second})
	late := s.repo.Add(rig.Model{Name: "late", Size: GiB, LoadDelay: 2 * time.Second})
	s.start("models: [{name: late, timeouts: {cold_wait: 1s}}]")

	ctx, hangUp := context.WithCancel(t.Context())
	go func() { _, _ = s.Send(ctx, rig.Request{Model: left, Input: []int64{1}}) }()
	s.awaitHolding(left, 0)
	hangUp()
	if refusal := s.Refuses(late, http.StatusServiceUnavailable, "cold_wait"); refusal.Header.Get("Retry-After") == "" {
		t.Error("the refusal has no Retry-After")
	}
	for _, m := range []rig.Model{left, late} {
		s.await(m, "to be ready", func(m api.Model) bool { return m.State == api.ModelReady && m.Waiting == 0 })
		s.use(m)
		s.loaded(m, 1)
	}
	s.AwaitTrueLedger()
}
