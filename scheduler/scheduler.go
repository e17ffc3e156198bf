package scheduler

import (
	"context"
	"iter"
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
	InPlace(repository.Model) bool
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
	changed    chan struct{}   // closed and replaced after each step of the loop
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

// Events yields the kept events whose ID is above after, and then new ones until ctx ends.
func (s *Scheduler) Events(ctx context.Context, after uint64) iter.Seq[api.Event] {
	return s.events.Follow(ctx, after)
}
