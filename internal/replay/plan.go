package replay

import (
	"slices"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/planner"
)

// waitsPerDevice ends a round of planning early in a long queue. By then those
// who wait have claimed all that could be had, so the rest would wait too.
const waitsPerDevice = 8

// plan serves the queue in order. One who must wait keeps a claim on the
// snapshot, so that those behind get only what it does not need.
func (s *sim) plan() {
	if len(s.queue) == 0 {
		return
	}
	snapshot, waits := s.snapshot(), 0
	s.queue = slices.DeleteFunc(s.queue, func(m *model) bool {
		if m.state == draining || waits > waitsPerDevice*len(s.devices) {
			return false
		}
		plan := planner.Place(snapshot, planner.Request{Parts: []planner.Part{{
			Model:     m.Name,
			Footprint: func(string) planner.Footprint { return planner.Footprint{Bytes: m.Bytes, Source: api.Declared} },
		}}})
		if plan.Outcome == api.Place && s.Policy == LRU {
			plan.Evict = s.unspared(snapshot, plan)
		}
		if plan.Outcome == api.Place && slices.ContainsFunc(plan.Evict, s.mustStay) {
			plan.Outcome = api.Wait
		}
		snapshot.Apply(plan)
		if plan.Outcome != api.Place {
			waits++
			return false
		}
		d := s.devices[s.deviceIndex(plan.Device)]
		for _, victim := range plan.Evict {
			s.evict(d, s.byName[victim.Model])
		}
		s.place(d, m)
		return true
	})
}

func (s *sim) mustStay(victim api.Eviction) bool { return s.byName[victim.Model].stayUntil > s.now }

func (s *sim) deviceIndex(id string) int {
	return slices.IndexFunc(s.devices, func(d *device) bool { return d.id == id })
}

func (s *sim) snapshot() planner.Snapshot {
	snapshot := planner.Snapshot{Now: asTime(s.now), Devices: make([]planner.Device, len(s.devices))}
	for i, d := range s.devices {
		replicas := make([]planner.Replica, len(d.replicas))
		for j, m := range d.replicas {
			r := &replicas[j]
			*r = planner.Replica{
				Model: m.Name, Device: d.id, Bytes: m.Bytes,
				Busy: m.busyUntil > s.now, Loading: m.state == placed, NotBefore: asTime(m.stayUntil),
			}
			if s.Policy == LRU {
				r.Priority = m.lastUse
			} else {
				r.Worth = m.demand.Worth(m.Load, snapshot.Now)
			}
		}
		snapshot.Devices[i] = planner.Device{ID: d.id, Server: d.id, Capacity: s.DeviceBytes, Room: d.room, Replicas: replicas}
	}
	return snapshot
}

// unspared gives plain LRU's victims: all up to the most recent that the plan
// needs. The planner alone would spare those that a larger one made needless.
func (s *sim) unspared(snapshot planner.Snapshot, plan api.Plan) []api.Eviction {
	newest := 0
	for _, victim := range plan.Evict {
		newest = max(newest, s.byName[victim.Model].lastUse)
	}
	victims := plan.Evict
	for _, r := range snapshot.Devices[s.deviceIndex(plan.Device)].Replicas {
		planned := slices.ContainsFunc(plan.Evict, func(e api.Eviction) bool { return e.Model == r.Model })
		if !planned && !r.Loading && r.Bytes > 0 && r.Priority < newest && !r.NotBefore.After(snapshot.Now) {
			victims = append(victims, api.Eviction{Model: r.Model, Device: r.Device, Bytes: r.Bytes})
		}
	}
	return victims
}
