package scheduler

import (
	"context"
	"iter"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/repository"
	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/internal/store"
	"github.com/berth-gateway/berth/scheduler/internal/journal"
)

// tick is how often the loop runs when nothing wakes it.
const tick = 250 * time.Millisecond

// longTurn is the time of a turn after which the loop rests for as long.
const longTurn = 2 * time.Millisecond

// Options is what a Scheduler works with. It closes none of it.
type Options struct {
	Config     config.Config
	Servers    []fleet.Server
	Unusable   []fleet.Device // shown, and never used
	Repository Repository
	Store      store.Store
	Recorder   Recorder // may be nil
	Logger     *zap.Logger
	// Feed, if set, shares the routes with other gateways. It is told of each change under the mutex, before anything
	// follows from it. Demand is then stored only along with a placement, so that requests cause no writes.
	Feed func(route.Change)
}

// Repository is the model files that Berth can read itself.
type Repository interface {
	Models() []repository.Model
	Lookup(name string) (repository.Model, bool)
	Watch(ctx context.Context, changed func(name string))
}

// Recorder notes traffic for `berth replay`. Its methods must not block.
type Recorder interface {
	Request(model string, at time.Time, n int)
	Describe(model string, memoryBytes int64, load, infer time.Duration)
}

// Scheduler is safe for concurrent use.
type Scheduler struct {
	opts     Options
	tuning   config.Scheduler
	events   *journal.Journal
	observer route.Observer
	tasks    sync.WaitGroup
	wake     signal
	saveSoon signal

	directory sync.Map // name to *model, for the warm path
	live      atomic.Pointer[[]*route.Server]
	ready     atomic.Bool

	mu         sync.Mutex
	changed    chan struct{}   // closed and replaced after each turn of the loop
	life       context.Context // Run's, for the servers that are added later
	started    time.Time
	stopped    bool
	models     map[string]*model
	line       map[string]*model // those that somebody has asked for, and waits for
	sweptAt    time.Time
	servers    []*server
	devices    map[string]*device
	configured map[string]config.Model
	state      state
	thrash     thrash
}

// New reads the stored state and the repository. It starts nothing.
func New(ctx context.Context, opts Options) (*Scheduler, error) {
	s := &Scheduler{
		opts: opts, tuning: opts.Config.Scheduler, events: journal.New(opts.Logger),
		wake: newSignal(), saveSoon: newSignal(), changed: make(chan struct{}), started: time.Now(),
		models: map[string]*model{}, line: map[string]*model{}, devices: map[string]*device{},
	}
	if err := s.state.read(ctx, opts.Store); err != nil {
		return nil, err
	}
	for _, source := range opts.Servers {
		s.addServer(source)
	}
	for _, files := range opts.Repository.Models() {
		s.setFiles(files.Name, &files)
	}
	for name, set := range s.state.settings {
		if set.Upload != nil {
			s.enlist(name)
		}
	}
	s.Configure(opts.Config.Models)
	return s, nil
}

// Run starts the managed servers and schedules until ctx ends. Then it stops them, and
// leaves attached ones as they are. It fails if no managed server can start. Call it once.
func (s *Scheduler) Run(ctx context.Context, observer route.Observer) error {
	ctx, cancel := context.WithCancel(ctx)
	s.mu.Lock()
	s.life, s.observer, s.started = ctx, observer, time.Now()
	for _, srv := range s.servers {
		s.runServer(srv)
	}
	s.mu.Unlock()
	s.tasks.Go(func() { s.opts.Repository.Watch(ctx, s.filesChanged) })
	s.tasks.Go(func() { s.keepSaving(ctx) })

	err := s.loop(ctx)
	cancel()
	s.stop()
	s.tasks.Wait()
	s.save(context.WithoutCancel(ctx))
	return err
}

func (s *Scheduler) loop(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		begun := time.Now()
		if err := s.step(begun); err != nil {
			return err
		}
		// In a large fleet there is always a wake-up waiting, and the loop would leave the mutex to nobody else.
		if took := time.Since(begun); took > longTurn {
			sleep(ctx, min(took, tick))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		case <-s.wake:
		}
	}
}

func (s *Scheduler) step(now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.broadcast()

	starting, err := s.startup(now)
	s.ready.Store(!starting && len(s.Servers()) > 0)
	if starting || err != nil {
		return err
	}
	models := s.due(now)
	var awaited []*model
	for _, m := range models {
		if len(m.waiters) > 0 {
			awaited = append(awaited, m)
		} else {
			s.observe(m, now)
		}
	}
	// A trace shows requests that were served before those that still wait, and may evict their models.
	for _, m := range awaited {
		s.observe(m, now)
	}
	for _, srv := range s.servers {
		s.protect(srv, len(awaited) > 0, now)
	}
	var intents []*intent
	for _, m := range models {
		if in := s.tend(m, now); in != nil {
			intents = append(intents, in)
		}
	}
	s.decide(intents, now)
	return nil
}

// sweepPause, times the number of models, is the least time between looks at them all, up to half a tick.
const sweepPause = 100 * time.Microsecond

// due returns the models to look at in this turn. Between sweeps that is only those in
// line, so that a cold request's cost does not grow with the repository.
func (s *Scheduler) due(now time.Time) map[string]*model {
	maps.DeleteFunc(s.line, func(name string, m *model) bool { return s.models[name] != m || !m.wanted(now) })
	if now.Sub(s.sweptAt) < min(time.Duration(len(s.models))*sweepPause, tick/2) {
		return s.line
	}
	s.sweptAt = now
	return s.models
}

// startupGrace is how long one slow server may keep the others from serving.
const startupGrace = 5 * time.Second

// startup reports whether to wait for servers' first contact, so that the first plans see them all.
func (s *Scheduler) startup(now time.Time) (starting bool, err error) {
	var failures []error
	for _, srv := range s.servers {
		starting = starting || srv.health == api.Starting && now.Sub(s.started) < startupGrace && !s.Ready()
		if srv.Managed && !srv.Remote && srv.health == api.Down && !srv.contacted {
			failures = append(failures, srv.trouble)
		}
	}
	if len(failures) > 0 && len(failures) == len(s.servers) {
		return false, failures[0] // they run one command, so they fail alike
	}
	return starting, nil
}

var errStopping = &api.Error{Code: api.CodeUnavailable, Message: "Berth is shutting down", RetryAfter: time.Second}

func (s *Scheduler) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	s.ready.Store(false)
	for _, m := range s.models {
		s.observe(m, time.Now())
		m.refuse(errStopping)
	}
	s.broadcast()
}

// interrupted is why a caller's await has ended early.
func interrupted(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return errStopping
}

// Ready reports whether the repository has been read and a server is live.
func (s *Scheduler) Ready() bool { return s.ready.Load() }

// Servers returns the live servers. Do not change the slice.
func (s *Scheduler) Servers() []*route.Server {
	if live := s.live.Load(); live != nil {
		return *live
	}
	return nil
}

// Events yields the kept events whose ID is above after, and then new ones until ctx ends.
func (s *Scheduler) Events(ctx context.Context, after uint64) iter.Seq[api.Event] {
	return s.events.Follow(ctx, after)
}
