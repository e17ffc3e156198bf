package planner

import (
	"math"
	"time"
)

const halfLife = time.Hour

// Demand is a model's request rate, with recent requests counting most. It is
// remembered across evictions, and stored as JSON. The zero value is no demand.
type Demand struct {
	Count float64   `json:"count"`
	At    time.Time `json:"at"`
}

// Add counts n requests.
func (d *Demand) Add(n int, now time.Time) {
	d.Count, d.At = d.decayed(now)+float64(n), now
}

// Worth is what evicting the model would cost: its demand times its reload time.
func (d Demand) Worth(reload time.Duration, now time.Time) float64 {
	return d.decayed(now) * reload.Seconds()
}

func (d Demand) decayed(now time.Time) float64 {
	return d.Count * math.Exp2(-max(now.Sub(d.At), 0).Seconds()/halfLife.Seconds())
}
