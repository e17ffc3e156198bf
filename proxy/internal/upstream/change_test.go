package upstream

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/internal/route"
)

func TestReplayWaitsForAServerToOpenItsPort(t *testing.T) {
	for name, c := range map[string]struct {
		opensAfter time.Duration
		answer     error
		wantTaken  int
	}{
		"it opens":       {time.Second, nil, 2},
		"it refuses":     {0, &HTTPError{Status: 400}, 2},
		"it never opens": {time.Hour, nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, begun, taken := New(zap.NewNop()), time.Now(), 0
				for _, what := range []string{"a setting", "a region"} {
					g.journal.add(change{what: what, op: func(_ context.Context, s *Server) (any, error) {
						if time.Since(begun) < c.opensAfter {
							return nil, s.Silent(errors.New("connection refused"))
						}
						taken++
						return nil, c.answer
					}})
				}
				g.Replay(t.Context(), &Server{Server: &route.Server{Name: "new"}}, "")
				if took := time.Since(begun); taken != c.wantTaken || took != min(c.opensAfter, openingTime) {
					t.Errorf("%d calls reached it in %v, want %d", taken, took, c.wantTaken)
				}
			})
		})
	}
}
