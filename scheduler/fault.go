package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/tritonclient"
)

// routeOwner hears from the requests on one replica. Replies are trusted over probes:
// with a dead worker, a model still reports that it is ready.
type routeOwner struct {
	s *Scheduler
	r *replica
}

func (o routeOwner) Drained() { o.s.wake.send() }

func (o routeOwner) Report(ctx context.Context, fault route.Fault) {
	s, r := o.s, o.r
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.gone || s.stopped {
		return
	}
	switch fault {
	case route.Unreachable:
		s.probe(ctx, r.link)
	case route.NotLoaded:
		s.checkLoaded(ctx, r)
	case route.WorkerDied:
		s.discard(ctx, r)
	case route.OutOfMemory:
		s.makeWay(ctx, r)
	}
}

// checkLoaded asks the server, since a request for a version that does not exist is refused in the same words.
func (s *Scheduler) checkLoaded(ctx context.Context, r *replica) {
	if !s.awaitFor(ctx, probeTimeout, func() bool { return !r.changing }) {
		return
	}
	ready := true
	err := s.call(ctx, probeTimeout, func(ctx context.Context) (err error) {
		ready, err = r.link.conn.ModelReady(ctx, r.model.name)
		return err
	})
	if err == nil && !ready && !r.gone && !r.changing && !r.claimed {
		s.vanish(r)
		// It may still be unloading, until the index shows otherwise.
		r.link.foreign[r.model.name] = transition{tritonclient.StateUnloading, time.Now()}
		r.link.relist.send()
	}
}

// discard replaces a replica whose Python worker has died. It does not drain, as its
// requests can only fail, and Triton finishes those that it has taken.
func (s *Scheduler) discard(ctx context.Context, r *replica) {
	l := r.link
	// An ensemble's reply does not say which part it was.
	dead := func() (victims []*replica) {
		suspects := []*replica{r}
		for _, part := range r.needs {
			if p := l.replicas[part]; p != nil && (part.backend() == "" || part.backend() == "python" || l.server.Backends != nil) {
				suspects = append(suspects, p)
			}
		}
		for _, suspect := range suspects {
			for _, v := range append(suspect.users(), suspect) {
				if !slices.Contains(victims, v) && !v.claimed && !v.stuck && v.state != api.ReplicaLoading {
					victims = append(victims, v)
				}
			}
		}
		return victims
	}
	changing := func(v *replica) bool { return v.changing }
	if !l.explicit || !s.awaitFor(ctx, callTimeout, func() bool { return !slices.ContainsFunc(dead(), changing) }) || r.gone {
		return
	}
	if r.dead = true; r.claimed {
		r.route.Close() // it may be serving out its minimum stay
		return
	}
	const why = "a Python worker has died"
	s.events.Add(r.event(api.EventFailure, why+", so it is loaded anew", nil))
	victims, plan := dead(), &api.Plan{}
	for _, v := range victims {
		v.claimed, v.dead = true, true
		v.shut()
		v.model.miss(time.Now())
		v.model.routes.Forget(v.route)
	}
	s.spawn(func() { s.unload(l, victims, plan) })
}

// makeWay evicts idle models from under one that has run out of memory while serving.
func (s *Scheduler) makeWay(ctx context.Context, r *replica) {
	if r.link.server.link != r.link {
		return // its server's models are still being adopted
	}
	now, devices := time.Now(), r.devices()
	for _, sh := range r.shares {
		if d := sh.device; now.Sub(d.relievedAt) > reliefPause {
			s.relieve(d, max(d.reserve, sh.bytes/4), r, r.model.name+" ran out of memory while serving", now)
		}
	}
	s.awaitFor(ctx, callTimeout, func() bool {
		return !slices.ContainsFunc(devices, func(d *device) bool { return d.leaving() > 0 })
	})
}
