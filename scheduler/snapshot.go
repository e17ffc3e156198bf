package scheduler

import (
	"math"
	"time"

	"github.com/berth-gateway/berth/internal/planner"
)

// snapshot is the planner's view of the devices.
func (s *Scheduler) snapshot(now time.Time) planner.Snapshot {
	snap := planner.Snapshot{Now: now, Devices: make([]planner.Device, 0, len(s.devices))}
	for _, srv := range s.servers {
		for _, d := range srv.devices {
			snap.Devices = append(snap.Devices, s.deviceView(d, now))
		}
	}
	return snap
}

// outline is a snapshot without the replicas, which is enough to tell why a model fits nowhere.
func (s *Scheduler) outline(now time.Time) planner.Snapshot {
	snap := planner.Snapshot{Now: now}
	for _, srv := range s.servers {
		for _, d := range srv.devices {
			snap.Devices = append(snap.Devices, planner.Device{ID: d.ID, Server: srv.Name, Capacity: d.capacity(), Room: d.room()})
		}
	}
	return snap
}

func (s *Scheduler) deviceView(d *device, now time.Time) planner.Device {
	view := planner.Device{
		ID: d.ID, Server: d.server.Name, Capacity: d.capacity(), Room: d.room(), Slow: d.slow(now),
		Replicas: make([]planner.Replica, 0, len(d.shares)),
	}
	for _, sh := range d.shares {
		if sh.replica.claimed {
			continue
		}
		r := s.shareView(sh, now)
		for _, user := range sh.replica.users() {
			r.Users = append(r.Users, s.shareView(user.shares[0], now))
		}
		view.Replicas = append(view.Replicas, r)
	}
	return view
}

func (s *Scheduler) shareView(sh *share, now time.Time) planner.Replica {
	r, m := sh.replica, sh.replica.model
	view := planner.Replica{
		Model: m.name, Device: sh.device.ID, Bytes: sh.bytes + sh.reserved,
		Worth:     s.worth(m, now) / float64(len(m.replicas)),
		Priority:  m.policy.Priority,
		Held:      r.held(),
		Busy:      !r.route.Idle(),
		Loading:   !r.settled(now),
		NotBefore: r.since.Add(s.tuning.MinStay),
	}
	if m.irreplaceable() {
		view.Priority = math.MaxInt
	}
	return view
}

// held reports whether the planner must leave the replica alone.
func (r *replica) held() bool {
	if r.stuck || !r.link.explicit {
		return true
	}
	floor := r.model.floor()
	for _, other := range r.model.replicas {
		if other == r {
			break
		}
		if !other.claimed && !other.stuck {
			floor -= len(other.shares)
		}
	}
	return floor > 0 && !r.claimed
}
