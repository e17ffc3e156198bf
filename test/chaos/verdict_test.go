//go:build linux

package chaos

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-gateway/berth/tritonclient"
)

// errWrong marks what nothing excuses.
var errWrong = errors.New("wrong answer")

// outcome is how one call, or one whole sequence, ended.
type outcome struct {
	kind  string
	model string
	begun time.Time
	err   error

	// bound says that it cannot be sent again: a sequence, or a reply that has begun.
	bound bool
}

// unanswered reports whether the connection to Berth failed.
func (o outcome) unanswered() bool {
	return errors.Is(o.err, tritonclient.ErrNotSent) || errors.Is(o.err, tritonclient.ErrMayHaveRun)
}

// excuse is a span of time in which some calls may fail.
type excuse struct {
	why    string
	covers func(outcome) bool
	ended  time.Time // zero while it lasts
}

// verdict fails the test for each failure that has no excuse, and counts the rest. It is safe for concurrent use.
type verdict struct {
	t *testing.T

	mu      sync.Mutex
	excuses []*excuse
	counts  map[string]int
	slowest time.Duration
}

func newVerdict(t *testing.T) *verdict { return &verdict{t: t, counts: map[string]int{}} }

// allow excuses the failures that covers accepts, of calls that are under way at any time before end.
func (v *verdict) allow(why string, covers func(outcome) bool) (end func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	e := &excuse{why: why, covers: covers}
	v.excuses = append(v.excuses, e)
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		e.ended = time.Now()
	}
}

func (v *verdict) judge(o outcome) {
	v.mu.Lock()
	defer v.mu.Unlock()
	took := time.Since(o.begun)
	v.slowest = max(v.slowest, took)
	if o.err == nil {
		v.counts["right: "+o.kind]++
		return
	}
	i := slices.IndexFunc(v.excuses, func(e *excuse) bool { return (e.ended.IsZero() || e.ended.After(o.begun)) && e.covers(o) })
	if i < 0 || took >= deadline || errors.Is(o.err, errWrong) {
		v.t.Errorf("%s %s of %s failed after %v: %v", time.Now().Format("15:04:05.000"), o.kind, o.model, took.Round(time.Millisecond), o.err)
		return
	}
	v.counts["failed: "+v.excuses[i].why]++
}

func (v *verdict) count(what string, n int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.counts[what] += n
}

func (v *verdict) counted(what string) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.counts[what]
}

func (v *verdict) String() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	var text strings.Builder
	fmt.Fprintf(&text, "the slowest call took %v", v.slowest.Round(time.Millisecond))
	for _, what := range slices.Sorted(maps.Keys(v.counts)) {
		fmt.Fprintf(&text, "\n%7d %s", v.counts[what], what)
	}
	return text.String()
}
