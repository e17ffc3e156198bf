package scheduler

import (
	"fmt"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/planner"
	"github.com/berth-gateway/berth/internal/units"
	"github.com/berth-gateway/berth/scheduler/internal/pin"
)

const (
	// An instance is estimated at its files, a fifth more, and this.
	instanceBase = 64 * mib
	// A model whose files cannot be seen is estimated at an eighth of the device, up to this.
	blindEstimate = 1024 * mib
)

// measurement is a model's footprint on one type of device.
type measurement struct {
	Revision  string `json:"revision"`
	FileBytes int64  `json:"file_bytes"`
	Loaded    int64  `json:"loaded_bytes"` // just after a load
	Peak      int64  `json:"peak_bytes"`   // under traffic
}

// footprint is what to reserve for a replica on d.
func (m *model) footprint(d *device) planner.Footprint {
	f := m.knownFootprint(d)
	if short := m.failure.shortage; short.raised > f.Bytes {
		f.Bytes, f.Floor = short.raised, max(short.had+1, least(f))
	}
	return f
}

// least is the smallest size at which a footprint is worth a try.
func least(f planner.Footprint) int64 {
	if f.Floor > 0 {
		return f.Floor
	}
	return f.Bytes
}

func (m *model) knownFootprint(d *device) planner.Footprint {
	old, seen := m.history.Footprints[d.kind()]
	switch {
	case m.policy.Memory > 0:
		return planner.Footprint{Bytes: m.policy.Memory, Source: api.Declared}
	case m.ensemble():
		return planner.Footprint{Source: api.Estimated}
	case seen && old.Revision == m.revision():
		floor := old.Loaded
		if floor <= d.total-d.overhead {
			floor = min(floor, d.capacity()) // it does fit, by eating into the reserve
		}
		return planner.Footprint{Bytes: old.Peak, Floor: max(floor, min(old.Peak, 1)), Source: api.Measured}
	}
	f := m.estimate(d)
	if seen && old.FileBytes > 0 {
		// An earlier revision's size in memory says more than this one's files alone.
		growth := float64(m.fileBytes()) / float64(old.FileBytes)
		f.Bytes = max(f.Bytes, int64(float64(old.Peak)*min(growth, 1))+max(m.fileBytes()-old.FileBytes, 0))
	}
	return f
}

func (m *model) estimate(d *device) planner.Footprint {
	if m.files == nil && !m.uploaded() {
		return planner.Footprint{Bytes: min(d.total/8, blindEstimate), Floor: 1, Source: api.Estimated}
	}
	instances, onGPU := pin.Instances(m.config())
	switch {
	case d.Kind == fleet.GPU && onGPU == 0:
		return planner.Footprint{Bytes: instanceBase, Floor: 1, Source: api.Estimated}
	case d.Kind == fleet.GPU:
		instances = onGPU
	case d.Kind == fleet.CPU && m.backend() == "onnxruntime" && len(m.config().Proto().GetInstanceGroup()) == 0:
		instances = 2 // Triton's default
	}
	files := m.fileBytes()
	return planner.Footprint{Bytes: int64(instances) * (files + files/5 + instanceBase), Floor: max(files, 1), Source: api.Estimated}
}

func (m *model) fileBytes() (sum int64) {
	switch {
	case m.uploaded():
		for _, content := range m.settings.Upload.Files {
			sum += int64(len(content))
		}
	case m.files != nil:
		sum = m.files.FileBytes
	}
	return sum
}

// record stores what a share measures: as its size after a load, or as growth since.
func (s *Scheduler) record(sh *share, loaded bool) {
	m, actual := sh.replica.model, sh.actual()
	if declared := m.policy.Memory; declared > 0 && actual > declared+max(noise, declared/10) {
		s.warn(m, "declared", fmt.Sprintf("it is declared at %s but takes %s; raise its memory setting, or remove it",
			units.Bytes(declared), units.Bytes(actual)))
	}
	if sh.replica.revision != m.revision() {
		return
	}
	old, seen := m.history.Footprints[sh.device.kind()]
	now := measurement{Revision: m.revision(), FileBytes: m.fileBytes(), Loaded: actual, Peak: actual}
	switch {
	case !seen || old.Revision != now.Revision:
	case loaded:
		now.Peak += old.Peak - old.Loaded // so that a bad measurement heals, and growth is kept
	case actual > old.Peak+max(mib, old.Peak/100):
		now.Loaded = old.Loaded
	default:
		return
	}
	if m.history.Footprints == nil {
		m.history.Footprints = map[string]measurement{}
	}
	m.history.Footprints[sh.device.kind()] = now
	s.remember(m)
	s.describe(m, sh.device)
}

// book sets a loaded share to its model's footprint, or to what it uses if that is more.
func (sh *share) book() {
	m := sh.replica.model
	if m.policy.Memory > 0 || sh.replica.revision == m.revision() {
		sh.bytes = min(m.footprint(sh.device).Bytes, sh.device.capacity())
	}
	sh.bytes = max(sh.bytes, sh.actual())
}

// rebook follows a change of the model's declared size.
func (s *Scheduler) rebook(m *model) {
	for _, r := range m.replicas {
		for _, sh := range r.shares {
			if !r.changing && r.state == api.ReplicaReady && (sh.measured || m.policy.Memory > 0) {
				sh.book()
				sh.device.balance()
			}
		}
	}
}

func (s *Scheduler) describe(m *model, d *device) {
	if s.opts.Recorder != nil {
		s.opts.Recorder.Describe(m.name, m.knownFootprint(d).Bytes, m.history.LoadTime, 0)
	}
}
