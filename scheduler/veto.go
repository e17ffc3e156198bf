package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/planner"
	"github.com/berth-gateway/berth/internal/units"
	"github.com/berth-gateway/berth/tritonclient"
)

// How long a request waits for a server that is down, in the hope that it comes back.
const (
	managedOutage  = 15 * time.Second
	attachedOutage = 5 * time.Second
)

// request is the planner's view of an intent.
func (s *Scheduler) request(in *intent, now time.Time) planner.Request {
	req := planner.Request{Pack: s.tuning.Strategy == config.Pack, Budget: in.budget, Vetoes: map[string]planner.Veto{}}
	parts, _ := s.parts(in.model)
	for _, part := range parts {
		req.Parts = append(req.Parts, planner.Part{
			Model:     part.name,
			Footprint: func(id string) planner.Footprint { return part.footprint(s.devices[id]) },
		})
	}
	for _, srv := range s.servers {
		whole := s.serverVeto(srv, parts, now)
		for _, d := range srv.devices {
			if reason := s.deviceVeto(d, in, parts); reason != "" {
				req.Vetoes[d.ID] = planner.Veto{Reason: reason}
			} else if whole.Reason != "" {
				req.Vetoes[d.ID] = whole
			}
		}
	}
	return req
}

func passing(format string, args ...any) planner.Veto {
	return planner.Veto{Reason: fmt.Sprintf(format, args...), Passing: true}
}

func lasting(format string, args ...any) planner.Veto {
	return planner.Veto{Reason: fmt.Sprintf(format, args...)}
}

// serverVeto is why a server cannot load the parts. It has no reason if it can.
func (s *Scheduler) serverVeto(srv *server, parts []*model, now time.Time) planner.Veto {
	switch srv.health {
	case api.Starting:
		return passing("its server is starting")
	case api.Restarting:
		return passing("its server is restarting")
	case api.Down:
		veto, patience := lasting("its server is down: %v", srv.trouble), attachedOutage
		if srv.Managed {
			patience = managedOutage
		}
		veto.Passing = srv.contacted && now.Sub(srv.downAt) < patience
		return veto
	}
	if !srv.link.explicit {
		return lasting("%s", notExplicit(srv))
	}
	for _, part := range parts {
		if veto := srv.link.partVeto(part, now); veto.Reason != "" {
			return veto
		}
	}
	if last := len(parts) - 1; parts[last].ensemble() {
		if part := srv.link.updating(parts[:last]); part != nil {
			return passing("the new files of %s must load first", part.name)
		}
	}
	if free, short := s.hostShort(srv); short {
		veto := lasting("its host has only %s of RAM free, and scheduler.host_reserve is %s", units.Bytes(free), units.Bytes(s.tuning.HostReserve))
		veto.Passing = srv.link.emptying()
		return veto
	}
	return planner.Veto{}
}

// updating returns a part whose replica has yet to load its new files, or nil. The load of an
// ensemble would load them too, with no room made and on every GPU.
func (l *link) updating(parts []*model) *model {
	for _, part := range parts {
		if r := l.replicas[part]; r != nil && r.state == api.ReplicaReady && r.revision != part.revision() && !part.irreplaceable() {
			return part
		}
	}
	return nil
}

func notExplicit(srv *server) string {
	return fmt.Sprintf("server %s serves only the models that it has; restart its Triton with --model-control-mode=explicit", srv.Name)
}

// foreignUnload is how long an unload that Berth did not begin is waited for. One after a dead worker never ends.
const foreignUnload = 10 * time.Second

func (l *link) partVeto(m *model, now time.Time) planner.Veto {
	r, other := l.replicas[m], l.foreign[m.name]
	switch {
	case r != nil && r.stuck:
		return lasting("a load or unload of %s hangs in its server; restart that Triton", m.name)
	case r != nil && (r.claimed || r.state == api.ReplicaDraining):
		// A load during an unload would make a hidden second copy.
		return passing("%s is leaving its server", m.name)
	case r != nil:
	case m.fileProblem() != nil: // a part that serves elsewhere, from its old files
		return lasting("%s cannot load: %v", m.name, m.fileProblem())
	case !l.server.runs(m.backend()):
		return lasting("its server lacks the %s backend", m.backend())
	case l.server.OwnRepository && !l.server.lists(m.name) && !m.uploaded():
		return lasting("its server's model repository lacks %s", m.name)
	case other.state == tritonclient.StateLoading && now.Sub(other.since) >= m.policy.Timeouts.Load:
		return lasting("a load of %s hangs in its server; restart that Triton", m.name)
	case other.state == tritonclient.StateLoading, other.state == tritonclient.StateUnloading && now.Sub(other.since) < foreignUnload:
		return passing("its server is busy with %s at someone else's call", m.name)
	}
	return planner.Veto{}
}

// deviceVeto is why one device will not do for an intent, or "".
func (s *Scheduler) deviceVeto(d *device, in *intent, parts []*model) string {
	var r *replica
	if l := d.server.link; l != nil {
		r = l.replicas[in.model]
	}
	switch {
	case d.draining:
		return "it is drained; `berth drain --undo` puts it back to work"
	case in.device != nil && d != in.device:
		return "another device was asked for"
	case in.server != nil && d.server != in.server:
		return "the models that need it are on another server"
	case in.replica != nil:
		if !slices.Contains(in.keep, d) {
			return "the replica to load anew is elsewhere"
		}
		return ""
	case r != nil && r.staying() && r.shareOn(d) != nil:
		return "it has a replica already"
	case r != nil && r.staying() && (!r.resizable() || r.changing):
		return "its server has a replica already"
	}
	for _, part := range parts {
		if lands := part.history.Lands[d.server.Name]; len(lands) > 0 && !slices.Contains(lands, d.ID) && (part == in.model || len(part.replicas) == 0) {
			return fmt.Sprintf("%s ignores the device that it is given, and takes %s", part.name, lands[0])
		}
	}
	return ""
}
