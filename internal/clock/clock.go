// Package clock has the pause that a context can cut short.
package clock

import (
	"context"
	"time"
)

// Sleep pauses for d, or until ctx ends. It reports whether ctx outlived the pause.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
