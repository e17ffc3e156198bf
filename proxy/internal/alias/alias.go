// Package alias maps names to models: one model, a weighted split, and a shadow
// that gets a copy of the traffic.
package alias

import (
	"crypto/sha256"
	"math/rand/v2"
	"slices"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/repository"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
)

// Alias is a name that stands for Model, or for the models of Split. A target
// with the alias's own name is the model of that name. An Alias in a Table is
// never changed.
type Alias struct {
	Name   string   `json:"name"`
	Model  string   `json:"model,omitempty"`
	Split  []Target `json:"split,omitempty"`
	Shadow *Shadow  `json:"shadow,omitempty"`
	Source Source   `json:"source"`
}

// Target is one model of a split. Weights count relative to their sum.
type Target struct {
	Model  string  `json:"model"`
	Weight float64 `json:"weight"`
}

// Shadow copies a share of the requests to a model whose answers are dropped.
type Shadow struct {
	Model string  `json:"model"`
	Share float64 `json:"share"`
}

// Source says where an alias was set.
type Source string

// An alias that was set through the API beats one of the same name in the config.
const (
	FromConfig Source = "config"
	FromAPI    Source = "api"
)

func fromConfig(c config.Alias) *Alias {
	a := &Alias{Name: c.Name, Model: c.Model, Shadow: (*Shadow)(c.Shadow), Source: FromConfig}
	for _, t := range c.Split {
		a.Split = append(a.Split, Target(t))
	}
	return a
}

func (a *Alias) check() error {
	switch badName := repository.CheckName(a.Name); {
	case badName != nil:
		return refusal.New(refusal.Invalid, "an alias needs a name that a model could have: %v", badName)
	case (a.Model == "") == (len(a.Split) == 0):
		return refusal.New(refusal.Invalid, `an alias needs either "model" or "split", and not both`)
	case slices.ContainsFunc(a.Split, func(t Target) bool { return t.Model == "" || t.Weight < 0 || t.Weight > 1e15 }),
		len(a.Serving()) == 0:
		return refusal.New(refusal.Invalid, `each item of "split" needs a model and a weight from 0 to 1e15, and one weight must be above 0`)
	case a.Shadow != nil && (a.Shadow.Model == "" || a.Shadow.Share <= 0 || a.Shadow.Share > 1):
		return refusal.New(refusal.Invalid, `"shadow" needs a model, and a share above 0 and at most 1`)
	}
	return nil
}

// Serving returns the models that answer for the alias.
func (a *Alias) Serving() []string {
	if a.Model != "" {
		return []string{a.Model}
	}
	var models []string
	for _, t := range a.Split {
		if t.Weight > 0 {
			models = append(models, t.Model)
		}
	}
	return models
}

// models returns every model that gets the alias's requests.
func (a *Alias) models() []string {
	if a.Shadow != nil {
		return append([]string{a.Shadow.Model}, a.Serving()...)
	}
	return a.Serving()
}

// Primary returns the model that describes the alias: the first with the most weight.
func (a *Alias) Primary() string {
	best := Target{Model: a.Model}
	for _, t := range a.Split {
		if t.Weight > best.Weight {
			best = t
		}
	}
	return best.Model
}

// pick draws a model by weight.
func (a *Alias) pick() string { return a.draw(rand.Float64) }

// pickFor is pick with a draw that every gateway makes alike for one sequence's digest.
func (a *Alias) pickFor(sequence [sha256.Size]byte) string {
	return a.draw(rand.New(rand.NewChaCha8(sequence)).Float64)
}

func (a *Alias) draw(uniform func() float64) string {
	model, total := a.Model, 0.0
	for _, t := range a.Split {
		total += t.Weight
		if t.Weight > 0 && uniform()*total <= t.Weight {
			model = t.Model
		}
	}
	return model
}

// PickShadow draws whether a request is to be copied, and returns the model that gets the copy.
func (a *Alias) PickShadow() (string, bool) {
	if a.Shadow == nil || rand.Float64() >= a.Shadow.Share {
		return "", false
	}
	return a.Shadow.Model, true
}
