package config

import "slices"

// Alias is a name that stands for Model, or for the models of Split.
type Alias struct {
	Name   string
	Model  string
	Split  []Target
	Shadow *Shadow
}

// Target is one model of a split. Weights count relative to their sum.
type Target struct {
	Model  string
	Weight float64
}

// Shadow copies a share of an alias's requests to a model whose answers are dropped.
type Shadow struct {
	Model string
	Share float64 `as:"share"` // above 0, and at most 1, which is the default
}

func (l *loader) checkAliases(aliases []Alias) {
	names := map[string]string{}
	for i, a := range aliases {
		l.unique(names, item("aliases", i), "name", a.Name)
	}
	target := func(at, model string) {
		if model == "" {
			l.fail(at, "is missing; name a model")
		} else if _, ok := names[model]; ok {
			l.fail(at, "%q is an alias; name a model", model)
		}
	}
	for i, a := range aliases {
		at := item("aliases", i)
		switch {
		case (a.Model == "") == (len(a.Split) == 0):
			l.fail(at, "needs either model or split, and not both")
		case a.Model != "":
			target(at+".model", a.Model)
		case !slices.ContainsFunc(a.Split, func(t Target) bool { return t.Weight > 0 }):
			l.fail(at+".split", "needs a weight above zero, such as {model: M, weight: 90}")
		}
		for j, t := range a.Split {
			target(item(at+".split", j)+".model", t.Model)
			if !l.given(item(at+".split", j) + ".weight") {
				l.fail(item(at+".split", j), "has no weight; add one, such as weight: 10")
			}
		}
		if a.Shadow != nil {
			target(at+".shadow.model", a.Shadow.Model)
			if !l.given(at + ".shadow.share") {
				a.Shadow.Share = 1
			}
		}
	}
}
