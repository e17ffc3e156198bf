package repository

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// pollEvery is also how long files must stand still before they are reported.
	pollEvery = time.Second

	// A slow file system is scanned for at most a tenth of the time, down to this pace.
	slowestPoll = 30 * time.Second
)

// Watch blocks until ctx ends. It calls changed for each model that was added,
// changed or removed, once its files have stopped changing. Call it only once.
//
// It polls, because change notices do not cross a network file system, and do not
// follow a link that is swapped.
func (r *Repository) Watch(ctx context.Context, changed func(name string)) {
	var moving map[string]string
	for pause := pollEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		start := time.Now()
		differing := r.differing()
		pause = min(max(pollEvery, 9*time.Since(start)), slowestPoll)

		before := moving
		moving = map[string]string{}
		for _, name := range slices.Sorted(maps.Keys(differing)) {
			s := differing[name]
			if stamp, ok := before[name]; !ok || stamp != s.stamp() {
				moving[name] = s.stamp()
			} else if r.accept(name, s) {
				changed(name)
			}
		}
	}
}

// differing returns the names whose files are not as they were last accepted. A
// model that is gone has an empty sighting.
func (r *Repository) differing() map[string]sighting {
	seen := r.scan()
	away := map[*root]bool{}
	for _, root := range r.roots {
		_, err := root.list()
		away[root] = err != nil
	}
	for _, m := range r.Models() {
		s, ok := seen[m.Name]
		if !ok && !away[m.root] {
			s.look(m.root, m.Name) // tells "gone" from "could not be read"
		}
		if away[m.root] || !ok && s.unsure || s.stamp() == m.stamp {
			delete(seen, m.Name)
		} else {
			seen[m.Name] = s
		}
	}
	return seen
}

// accept makes a sighting the model's known state, and reports whether that is news.
func (r *Repository) accept(name string, s sighting) bool {
	var m Model
	if len(s.dirs) > 0 {
		m = r.read(name, s)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.models[name]
	if len(s.dirs) == 0 {
		delete(r.models, name)
	} else {
		r.models[name] = m
	}
	return m.Revision != old.Revision || m.Dir != old.Dir || fmt.Sprint(m.Problem) != fmt.Sprint(old.Problem)
}
