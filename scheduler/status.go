package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/units"
)

// explainedEvents is how many of a model's events an explanation shows.
const explainedEvents = 20

// Model returns one model's status. Asking loads nothing.
func (s *Scheduler) Model(name string) (api.Model, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m, err := s.inspect(name)
	if err != nil {
		return api.Model{}, err
	}
	return s.status(m, time.Now()), nil
}

// inspect is get, with a look at the disk for a model that may be new.
func (s *Scheduler) inspect(name string) (*model, error) {
	if s.models[name] == nil {
		s.look(name)
	}
	return s.get(name)
}

// Models returns every model's status, by name.
func (s *Scheduler) Models() []api.Model {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, list := time.Now(), make([]api.Model, 0, len(s.models))
	for _, m := range slices.SortedFunc(maps.Values(s.models), byName) {
		if s.exists(m) || len(m.replicas) > 0 {
			list = append(list, s.status(m, now))
		}
	}
	return list
}

func byName(a, b *model) int { return strings.Compare(a.name, b.name) }

// Explain says why a model is where it is, and what a request for it would do.
func (s *Scheduler) Explain(name string) (api.Explanation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m, err := s.inspect(name)
	if err != nil {
		return api.Explanation{}, err
	}
	now := time.Now()
	e := api.Explanation{Model: s.status(m, now), Last: m.lastPlan, Events: s.events.About(name, explainedEvents)}
	if !m.serving() && !m.changing() && s.problem(m, now) == nil {
		e.Next = new(s.plan(s.snapshot(now), &intent{model: m, why: "if it were asked for", device: s.home(m)}))
	}
	return e, nil
}

func (s *Scheduler) status(m *model, now time.Time) api.Model {
	status := api.Model{
		Name: m.name, Backend: m.backend(), Versions: []string{}, Revision: m.revision(), Replicas: []api.Replica{}, Parts: m.needs,
		Pinned: m.policy.Pinned, Priority: m.policy.Priority, MinReplicas: m.policy.MinReplicas, MaxReplicas: m.policy.MaxReplicas,
		LoadMs: m.history.LoadTime.Milliseconds(), Rate: m.traffic.rateAt(now), Waiting: len(m.waiters), LastUsed: m.traffic.lastUsed,
		Warnings: slices.Sorted(maps.Values(m.warnings)), FootprintSource: api.Estimated,
	}
	if m.files != nil && m.settings.Upload == nil {
		status.Versions = append(status.Versions, m.files.Versions...)
	}
	if m.policy.IdleTTL > 0 {
		status.IdleTTL = units.Duration(m.policy.IdleTTL)
	}
	if warning := s.thrash.warning(m, now); warning != "" {
		status.Warnings = append(status.Warnings, warning)
	}
	for _, r := range m.replicas {
		status.InFlight += r.route.InFlight()
		for _, sh := range r.shares {
			status.Replicas = append(status.Replicas, sh.status())
		}
	}
	if d := s.typicalDevice(m); d != nil {
		f := m.knownFootprint(d)
		status.FootprintBytes, status.FootprintSource = f.Bytes, f.Source
	}
	status.State, status.Ready, status.Error = s.standing(m, now)
	return status
}

// typicalDevice is the one whose type a model's footprint is shown for.
func (s *Scheduler) typicalDevice(m *model) *device {
	switch {
	case len(m.replicas) > 0 && len(m.replicas[0].shares) > 0:
		return m.replicas[0].shares[0].device
	case m.lastPlan != nil && s.devices[m.lastPlan.Device] != nil:
		return s.devices[m.lastPlan.Device]
	case len(s.servers) == 0:
		return nil
	}
	for _, srv := range s.servers {
		if len(m.history.Footprints) == 0 {
			break
		}
		if _, measured := m.history.Footprints[srv.devices[0].kind()]; measured {
			return srv.devices[0]
		}
	}
	return s.servers[0].devices[0]
}

// standing is a model's state, whether a request would be served, and what is wrong with it.
func (s *Scheduler) standing(m *model, now time.Time) (state api.ModelState, ready bool, trouble string) {
	has := func(states ...api.ReplicaState) bool {
		return slices.ContainsFunc(m.replicas, func(r *replica) bool { return !r.stuck && slices.Contains(states, r.state) })
	}
	problem := s.problem(m, now)
	if problem != nil {
		trouble = problem.Message
	} else if m.failure.cause != nil {
		trouble = m.failure.cause.Error()
	}
	switch {
	case m.settings.Off && has(api.ReplicaReady, api.ReplicaDraining, api.ReplicaUnloading):
		return api.ModelUnloading, false, ""
	case m.settings.Off:
		return api.ModelOff, false, ""
	case has(api.ReplicaReady):
		return api.ModelReady, true, trouble
	case has(api.ReplicaLoading):
		return api.ModelLoading, m.failure.cause == nil, trouble
	case problem != nil, m.failure.cause != nil && now.Sub(m.failure.at) < notReadyFor:
		return api.ModelFailed, false, trouble
	case !s.fitsSomewhere(m, true):
		plan := s.plan(s.outline(now), &intent{model: m})
		return api.ModelCold, false, s.refusal(m, &plan).Message
	case has(api.ReplicaDraining, api.ReplicaUnloading):
		return api.ModelUnloading, true, trouble
	}
	return api.ModelCold, true, trouble
}

func (sh *share) status() api.Replica {
	r := sh.replica
	status := api.Replica{
		Model: r.model.name, Device: sh.device.ID, Server: r.link.server.Name, State: r.state, Bytes: cmp.Or(sh.bytes, sh.reserved),
		InFlight: r.route.InFlight(), Sequences: r.route.Sequences(), Since: r.since,
	}
	if sh.pending {
		status.State = api.ReplicaLoading
	}
	return status
}

// Devices returns every device with its ledger.
func (s *Scheduler) Devices() []api.Device {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]api.Device, 0, len(s.devices))
	for _, srv := range s.servers {
		for _, d := range srv.devices {
			list = append(list, d.status())
		}
	}
	for _, d := range s.opts.Unusable {
		status := describeDevice(d)
		status.Health = api.Unusable
		list = append(list, status)
	}
	return list
}

func describeDevice(d fleet.Device) api.Device {
	status := api.Device{ID: d.ID, Vendor: d.Vendor, Library: d.Library, Name: d.Name, Compute: d.Compute, PCI: d.PCI, Note: d.Note, Replicas: []api.Replica{}}
	if total, known := d.TotalMemory.Bytes(); known {
		status.TotalBytes = &total
	}
	return status
}

func (d *device) status() api.Device {
	srv, status := d.server, describeDevice(d.Device)
	status.Server, status.Health, status.Draining, status.Ledger = srv.Name, srv.health, d.draining, d.ledger()
	for _, sh := range d.shares {
		status.Replicas = append(status.Replicas, sh.status())
	}
	notes := []string{d.Note}
	switch {
	case srv.trouble != nil:
		notes = append(notes, srv.trouble.Error())
	case srv.link != nil && !srv.link.explicit:
		notes = append(notes, notExplicit(srv))
	}
	switch {
	case lasted(srv.readingSince, carefulLook, time.Now()):
		notes = append(notes, "free memory is unknown, so Berth works from its ledger: reading it hangs")
	case d.usage.Known:
		status.FreeBytes = new(max(d.usage.Free, 0))
	case d.usage.Problem != "":
		notes = append(notes, "free memory is unknown, so Berth works from its ledger: "+d.usage.Problem)
	}
	status.Note = strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
	return status
}
