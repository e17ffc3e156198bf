package planner

import (
	"math"
	"time"
)

// No one half-life suits all traffic: a long one clings to models whose moment has
// passed, and a short one forgets steady callers. So each model's requests are
// counted over several spans, and it learns which of them foretell its next request.
const (
	spans     = 7
	firstSpan = 2.0 // seconds; the last is about a day
	spanRatio = 6.0

	learning    = 0.1   // how far one arrival moves the weights
	leastWeight = 0.002 // so that a span can win its weight back

	// Arrivals that were due and did not come are a sign that the callers have left.
	// The chance that they are still there halves when about one is missed, and then falls fast.
	leavingOdds = 0.3
	leavingPace = 1.25

	// A model whose callers have left keeps this demand divided by its idle
	// seconds, so that of such models the least recently used goes first.
	residue = 0.2
)

// Demand is an estimate of a model's request rate. It is remembered across
// evictions, and stored as JSON. The zero value is no demand.
type Demand struct {
	Counts  [spans]float64 `json:"counts"`  // of requests up to At, each fading over its span
	Weights [spans]float64 `json:"weights"` // how well each span has foretold arrivals
	Batch   float64        `json:"batch"`   // how many requests one arrival usually brings
	At      time.Time      `json:"at"`      // the latest arrival
}

// Add counts n requests that arrived since the last call.
func (d *Demand) Add(n int, now time.Time) {
	if n <= 0 {
		return
	}
	if d.Batch == 0 {
		d.Batch = float64(n)
		for i := range d.Weights {
			d.Weights[i] = 1.0 / spans
		}
	}
	f := d.forecast(now)
	for i := range spans {
		if f.rate > 0 {
			d.Weights[i] += learning * (f.rates[i]/f.rate - d.Weights[i])
		}
		d.Counts[i] = f.counts[i] + float64(n)
	}
	d.Batch += learning * (float64(n) - d.Batch)
	d.At = now
}

// Worth is what evicting the model would cost: its demand, in requests a second,
// times its reload time.
func (d Demand) Worth(reload time.Duration, now time.Time) float64 {
	if d.Batch == 0 {
		return 0
	}
	f := d.forecast(now)
	present := 1 / (1 + leavingOdds*math.Expm1(leavingPace*f.missed/d.Batch))
	return (present*f.rate + (1-present)*residue/(1+f.idle)) * reload.Seconds()
}

// forecast is a Demand carried forward through a time without requests.
type forecast struct {
	idle          float64        // seconds
	counts, rates [spans]float64 // by span; the rates are weighted
	rate          float64        // their sum
	missed        float64        // requests that were due meanwhile
}

func (d *Demand) forecast(now time.Time) forecast {
	f := forecast{idle: max(now.Sub(d.At), 0).Seconds()}
	span := firstSpan
	for i, count := range d.Counts {
		weight := d.Weights[i] + leastWeight
		f.counts[i] = count * math.Exp(-f.idle/span)
		f.rates[i] = weight * f.counts[i] / span
		f.rate += f.rates[i]
		f.missed += weight * (count - f.counts[i])
		span *= spanRatio
	}
	return f
}
