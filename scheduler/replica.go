package scheduler

import (
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/scheduler/internal/pin"
	"github.com/berth-gateway/berth/tritonclient"
)

// replica is one model in one server. Triton loads a name only once, so where a
// server has a model on several GPUs, those are shares of one replica.
type replica struct {
	model  *model
	link   *link
	route  *route.Route
	shares []*share

	state    api.ReplicaState
	since    time.Time // when it last began to load, or became ready
	revision string
	uploaded bool
	config   *tritonclient.ModelConfig // as the server reports it
	needs    []*model                  // its parts, direct or not

	changing  bool      // a job is loading it, or loading it anew
	claimed   bool      // a removal has it
	stuck     bool      // its load or unload has passed its deadline, and goes on
	dead      bool      // a request has met its dead worker, so Triton will never end its unload
	gone      bool      // it has been dropped
	fixed     bool      // no config can move it between its server's devices
	inherited bool      // it was there at first contact, and is not removed as surplus
	reread    bool      // a load call asked the server to look at files that Berth cannot see
	outlasted time.Time // when its requests last outlasted a drain
	calmAt    time.Time // until then an older copy may still hold memory under its name
	oldPIDs   []int     // the workers of that copy, which can show that it takes longer

	shrinkFailed time.Time // when a load that was to take it off a device was last declined
}

func (s *Scheduler) newReplica(m *model, l *link) *replica {
	r := &replica{model: m, link: l, state: api.ReplicaLoading, since: time.Now()}
	r.route = route.New(l.address, routeOwner{s, r})
	m.replicas = append(m.replicas, r)
	l.replicas[m] = r
	m.storeRoutes()
	return r
}

func (m *model) storeRoutes() {
	routes := make([]*route.Route, len(m.replicas))
	for i, r := range m.replicas {
		routes[i] = r.route
	}
	m.routes.Store(routes)
}

// open makes a replica ready, and serves those who wait for it.
func (r *replica) open() {
	if r.gone {
		return
	}
	r.state = api.ReplicaReady
	r.label()
	if !r.model.settings.Off {
		r.route.Open()
		r.model.grant(r.route)
	}
}

func (r *replica) label() { r.route.SetDevices(deviceIDs(r.devices())) }

// shut turns new requests and sequences away.
func (r *replica) shut() {
	r.state = api.ReplicaDraining
	r.route.Close()
}

// drop takes a replica off the books. Its memory is gone, or is no longer ours.
func (r *replica) drop() {
	if r.gone {
		return
	}
	r.gone = true
	r.route.Close()
	r.model.routes.Forget(r.route)
	for _, sh := range slices.Clone(r.shares) {
		sh.remove()
	}
	delete(r.link.replicas, r.model)
	r.link.touched[r.model.name] = time.Now()
	is := func(other *replica) bool { return other == r }
	r.link.users = slices.DeleteFunc(r.link.users, is)
	r.link.wedged = slices.DeleteFunc(r.link.wedged, is)
	r.model.replicas = slices.DeleteFunc(r.model.replicas, is)
	r.model.storeRoutes()
}

// stateful reports whether the replica, or one of its parts, may have sequences.
func (r *replica) stateful() bool {
	return len(r.needs) > 0 || r.config.Proto().GetSequenceBatching() != nil
}

func (r *replica) staying() bool { return r.state == api.ReplicaReady && !r.claimed }

// displaced reports whether the replica has memory on a device that is being drained.
func (r *replica) displaced() bool {
	return slices.ContainsFunc(r.shares, func(sh *share) bool { return sh.device.draining })
}

// settled reports whether nothing keeps the replica from being drained or loaded anew. One that
// would not drain is left alone for a while, so that the planner picks another.
func (r *replica) settled(now time.Time) bool {
	return r.staying() && !r.changing && (now.Sub(r.outlasted) > max(r.model.policy.Timeouts.Drain, shunTime) || r.route.Idle())
}

// workers lists the model's processes on the replica's server, as last read.
func (r *replica) workers() (pids []int) {
	for _, d := range r.link.server.devices {
		pids = append(pids, d.usage.PIDs[r.model.name]...)
	}
	return pids
}

// doubled reports whether a copy that a load has replaced may still hold memory. Triton shows it nowhere.
func (r *replica) doubled(now time.Time) bool {
	return now.Before(r.calmAt) || now.Sub(r.calmAt) < r.model.policy.Timeouts.Unload &&
		slices.ContainsFunc(r.workers(), func(pid int) bool { return slices.Contains(r.oldPIDs, pid) })
}

// resizable reports whether a load can add a device to the replica, or take one away, and leave the rest alone.
func (r *replica) resizable() bool {
	return !r.fixed && pin.Separate(r.config) && r.revision == r.model.revision()
}

// event describes something that happened to the replica.
func (r *replica) event(kind api.EventKind, message string, plan *api.Plan) api.Event {
	return api.Event{
		Kind: kind, Model: r.model.name, Server: r.link.server.Name, Device: deviceIDs(r.devices()),
		Bytes: r.bytes(), Message: message, Plan: plan,
	}
}
