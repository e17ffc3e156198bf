package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/api"
)

// parts returns all that must share a server with m, each after those that it needs, and m last.
func (s *Scheduler) parts(m *model) ([]*model, error) {
	if len(m.needs) == 0 {
		return []*model{m}, nil
	}
	var ordered []*model
	var missing error
	seen := map[*model]bool{}
	var visit func(*model)
	visit = func(user *model) {
		seen[user] = true
		for _, name := range user.needs {
			switch part := s.models[name]; {
			case part == nil || !s.exists(part):
				missing = fmt.Errorf("'%s' needs model '%s', which is not in the repository; add it, or correct the name", user.name, name)
			case !seen[part]:
				visit(part)
			}
		}
		ordered = append(ordered, user)
	}
	visit(m)
	return ordered, missing
}

// needed returns the parts without m itself. One that is missing is left for problem to report.
func (s *Scheduler) needed(m *model) []*model {
	if len(m.needs) == 0 {
		return nil
	}
	parts, _ := s.parts(m)
	return parts[:len(parts)-1]
}

// need sets the replica's parts.
func (r *replica) need(parts []*model) {
	r.needs = parts
	if len(parts) > 0 && !r.gone && !slices.Contains(r.link.users, r) {
		r.link.users = append(r.link.users, r)
	}
}

// users returns the replicas on the same server that need r.
func (r *replica) users() (users []*replica) {
	for _, other := range r.link.users {
		if other != r && slices.Contains(other.needs, r.model) {
			users = append(users, other)
		}
	}
	return users
}

// linkParts notes what a replica needs, and reports whether its server has it all.
func (s *Scheduler) linkParts(r *replica) bool {
	if len(r.needs) == 0 && len(r.model.needs) == 0 {
		return true
	}
	r.need(s.needed(r.model))
	return !slices.ContainsFunc(r.needs, func(part *model) bool { return r.link.replicas[part] == nil })
}

// partsSettled reports whether the model serves, and no load of it or of its parts is under way.
func (s *Scheduler) partsSettled(m *model) bool {
	parts, _ := s.parts(m)
	return m.serving() && !slices.ContainsFunc(parts, func(part *model) bool {
		due, _ := s.surplus(part, time.Now())
		return part.changing() || len(due) > 0 && part.retryAt.Before(time.Now()) ||
			slices.ContainsFunc(part.replicas, func(r *replica) bool { return r.state == api.ReplicaUnloading && !r.stuck })
	})
}
