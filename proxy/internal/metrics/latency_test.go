package metrics

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func TestLatencyForgetsOldRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := New(prometheus.NewRegistry(), nil)
		if err != nil {
			t.Fatal(err)
		}
		go r.Latencies.Run(t.Context())
		request := func(model string, took time.Duration, times int) {
			for range times {
				r.Model(model).Observe(&Outcome{Started: time.Now().Add(-took)})
			}
		}
		check := func(want ...Latency) {
			t.Helper()
			if got := r.Latencies.Recent(); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
		request("a", time.Hour, 1)
		time.Sleep(50 * time.Second)
		check(Latency{"a", 1, 120_000, 120_000, 120_000})

		request("b", 7*time.Millisecond, 90)
		request("b", 700*time.Millisecond, 10)
		time.Sleep(50 * time.Second)
		check(Latency{"b", 100, 7.778, 750, 950})

		time.Sleep(50 * time.Second)
		check()
	})
}
