package scheduler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/repository"
	"github.com/berth-gateway/berth/internal/suggest"
)

// lookAgain is how old a look at a model's files, or at a server's index, may be for a cold request.
const lookAgain = 250 * time.Millisecond

// Configure replaces the models' settings from the config file.
func (s *Scheduler) Configure(models []config.Model) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configured = map[string]config.Model{}
	for _, c := range models {
		s.configured[c.Name] = c
		if s.models[c.Name] == nil && len(s.opts.Repository.Models()) > 0 {
			s.opts.Logger.Warn("the config has settings for a model that the repository lacks"+s.didYouMean(c.Name), zap.String("model", c.Name))
		}
	}
	for _, m := range s.models {
		s.derive(m)
		s.rebook(m)
	}
}

// enlist returns the model of a name, which it adds if it is new.
func (s *Scheduler) enlist(name string) *model {
	m := s.models[name]
	if m == nil {
		m = &model{name: name, settings: s.state.settings[name], history: s.state.historyOf(name)}
		s.derive(m)
		s.models[name] = m
		s.directory.Store(name, m)
	}
	return m
}

// delist forgets a model that is gone. What is stored of it stays, in case it comes back.
func (s *Scheduler) delist(m *model) {
	m.refuse(s.unknown(m.name))
	delete(s.models, m.name)
	s.directory.Delete(m.name)
}

// exists reports whether there is anything to load under the model's name.
func (s *Scheduler) exists(m *model) bool {
	return m.files != nil || m.uploaded() || s.listed(m.name)
}

// listed reports whether a server with a repository of its own has the model.
func (s *Scheduler) listed(name string) bool {
	return slices.ContainsFunc(s.servers, func(srv *server) bool { return srv.lists(name) })
}

// find returns a model that is about to be loaded, having read its files and its
// parts' unless that was done within age. So a new or mended model serves at once.
func (s *Scheduler) find(ctx context.Context, name string, age time.Duration) (*model, error) {
	if err := repository.CheckName(name); err != nil {
		return nil, &api.Error{Code: api.CodeUnknownModel, Message: fmt.Sprintf("Request for unknown model: %v", err)}
	}
	asked := time.Now().Add(-age)
	for names, i := []string{name}, 0; i < len(names); i++ {
		if m := s.models[names[i]]; m == nil || !m.lookingAt.After(asked) {
			s.look(names[i])
		}
		if !s.listed(names[i]) {
			s.relist(ctx, asked)
		}
		if m := s.models[names[i]]; m != nil {
			for _, need := range m.needs {
				if !slices.Contains(names, need) {
					names = append(names, need)
				}
			}
		}
	}
	return s.get(name)
}

func (s *Scheduler) get(name string) (*model, error) {
	if m := s.models[name]; m != nil && s.exists(m) {
		return m, nil
	}
	return nil, s.unknown(name)
}

func (s *Scheduler) filesChanged(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.look(name)
}

// look reads a model's folder.
func (s *Scheduler) look(name string) {
	begun := time.Now()
	if m := s.models[name]; m != nil {
		m.lookingAt = begun
	}
	var files *repository.Model
	s.unlocked(func() {
		if found, ok := s.opts.Repository.Lookup(name); ok {
			files = &found
		}
	})
	if m := s.models[name]; m == nil && files == nil || m != nil && m.lookedAt.After(begun) {
		return
	}
	s.setFiles(name, files).lookedAt = begun
}

func (s *Scheduler) setFiles(name string, files *repository.Model) *model {
	m := s.enlist(name)
	before, problem := m.revision(), m.fileProblem()
	m.files = files
	s.derive(m)
	if m.revision() != before {
		m.failure, m.warnings, m.retryAt = failure{}, nil, time.Time{}
		if !m.history.measuredAt(m.revision()) {
			m.history.Lands = nil
		}
	}
	if err := m.fileProblem(); err != nil && (problem == nil || problem.Error() != err.Error()) {
		s.events.Add(api.Event{Kind: api.EventFailure, Model: name, Message: err.Error()})
	}
	return m
}

// fileProblem is what is known to be wrong with the files that a load would read.
func (m *model) fileProblem() error {
	if m.files == nil || m.uploaded() || m.settings.Upload != nil && m.files.Config == nil {
		return nil
	}
	return m.files.Problem
}

// unknown keeps Triton's wording, on which clients match. It names no other model, since the caller's key may not cover it.
func (s *Scheduler) unknown(name string) *api.Error {
	if !s.Ready() && !s.stopped && slices.ContainsFunc(s.servers, func(srv *server) bool { return srv.OwnRepository && !srv.contacted }) {
		return &api.Error{Code: api.CodeUnavailable, RetryAfter: time.Second, Message: fmt.Sprintf(
			"no server has answered yet, so it is not known whether model '%s' exists; see `berth ps` for the servers' health", name)}
	}
	fix := "check its name against `berth ps`, or add its folder to the model repository"
	if len(s.models) == 0 {
		fix = "the model repository is empty, so add the model's folder to it"
	}
	return &api.Error{Code: api.CodeUnknownModel, Message: fmt.Sprintf("Request for unknown model: '%s' is not found; %s", name, fix)}
}

func (s *Scheduler) didYouMean(name string) string {
	if nearest, near := suggest.Nearest(name, slices.Sorted(maps.Keys(s.models))); near {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}
