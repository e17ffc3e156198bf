package planner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/units"
)

// patience is how much of a minimum stay a plan sits out rather than evict a
// replica that is worth more.
const patience = 5 * time.Second

// cost is what an eviction loses. Its fields are compared in order.
type cost struct {
	late     bool // it cannot begin soon
	priority int
	busy     bool
	worth    float64
}

func (c cost) compare(o cost) int {
	switch {
	case c.late != o.late:
		return falseFirst(c.late)
	case c.priority != o.priority:
		return cmp.Compare(c.priority, o.priority)
	case c.busy != o.busy:
		return falseFirst(c.busy)
	}
	return cmp.Compare(c.worth, o.worth)
}

// falseFirst orders a against its opposite.
func falseFirst(a bool) int {
	if a {
		return 1
	}
	return -1
}

func (c cost) plus(o cost) cost {
	return cost{c.late || o.late, max(c.priority, o.priority), c.busy || o.busy, c.worth + o.worth}
}

func (r *Replica) cost(now time.Time) cost {
	return cost{r.Loading || r.NotBefore.Sub(now) > patience, r.Priority, r.Busy, r.Worth}
}

// victim is a replica that may be evicted, together with its users.
type victim struct {
	*Replica
	total   cost
	perByte float64 // of total's worth
}

// rank is the victim's cost for each byte that it frees.
func (v *victim) rank() cost { return cost{v.total.late, v.total.priority, v.total.busy, v.perByte} }

// candidates lists the replicas that may leave d, least worth their memory first.
func candidates(d *Device, keep []Part, now time.Time) []victim {
	stays := func(r *Replica) bool {
		return r.Held || slices.ContainsFunc(keep, func(p Part) bool { return p.Model == r.Model })
	}
	list := make([]victim, 0, len(d.Replicas))
	for i := range d.Replicas {
		r := &d.Replicas[i]
		total, free := r.cost(now), r.Bytes > 0 && !stays(r)
		for j := range r.Users {
			total, free = total.plus(r.Users[j].cost(now)), free && !stays(&r.Users[j])
		}
		if free {
			list = append(list, victim{r, total, total.worth / float64(r.Bytes)})
		}
	}
	slices.SortFunc(list, func(a, b victim) int {
		if c := a.rank().compare(b.rank()); c != 0 {
			return c
		}
		return cmp.Compare(a.Model, b.Model)
	})
	return list
}

// choose takes candidates until they free the bytes wanted, or run out, and
// then spares those that a later, larger one made needless. It reuses list.
func choose(list []victim, wanted int64) []victim {
	n := 0
	for ; n < len(list) && wanted > 0; n++ {
		wanted -= list[n].Bytes
	}
	list = list[:n]
	for i := n - 2; i >= 0; i-- {
		if list[i].Bytes <= -wanted {
			wanted += list[i].Bytes
			list = slices.Delete(list, i, i+1)
		}
	}
	return list
}

func bytesOf(list []victim) (sum int64) {
	for _, v := range list {
		sum += v.Bytes
	}
	return sum
}

func costOf(list []victim) cost {
	total := list[0].total
	for _, v := range list[1:] {
		total = total.plus(v.total)
	}
	return total
}

// evictions is the record of a set of victims, with their users.
func evictions(list []victim) []api.Eviction {
	out := make([]api.Eviction, 0, len(list))
	add := func(r *Replica, reason string) {
		if !slices.ContainsFunc(out, func(e api.Eviction) bool { return e.Model == r.Model }) {
			out = append(out, api.Eviction{Model: r.Model, Device: r.Device, Bytes: r.Bytes, Reason: reason})
		}
	}
	for _, v := range list {
		for i := range v.Users {
			add(&v.Users[i], "it needs "+v.Model+", which is leaving")
		}
		activity := "idle"
		if v.total.busy {
			activity = "busy"
		}
		add(v.Replica, fmt.Sprintf("least worth its %s: %s, priority %d, worth %.3g (requests a second, times seconds to reload)",
			units.Bytes(v.Bytes), activity, v.total.priority, v.total.worth))
	}
	return out
}

// Relieve names idle replicas whose leaving would free the bytes wanted on d,
// or all idle ones if that is not enough.
func Relieve(d Device, wanted int64, now time.Time) []api.Eviction {
	return evictions(choose(onlyIdle(candidates(&d, nil, now)), wanted))
}

func onlyIdle(list []victim) []victim {
	return slices.DeleteFunc(list, func(v victim) bool { return v.total.busy || v.total.late })
}
