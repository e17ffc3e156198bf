package clock

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestSleepEndsWithThePauseOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		for _, step := range []struct {
			pause, took time.Duration
			outlived    bool
		}{
			{pause: 2 * time.Second, took: 2 * time.Second, outlived: true},
			{pause: time.Hour, took: time.Second},
			{pause: 0},
		} {
			start := time.Now()
			outlived := Sleep(ctx, step.pause)
			if took := time.Since(start); outlived != step.outlived || took != step.took {
				t.Errorf("Sleep(%v) = %v after %v; want %v after %v", step.pause, outlived, took, step.outlived, step.took)
			}
		}
	})
}
