package repository

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/clock"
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
	var moving map[string]string // the stamps of the last poll's differing names
	for pause := pollEvery; clock.Sleep(ctx, pause); {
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

// differing returns the names whose files are not as they were last accepted. A model that is gone
// has an empty sighting. It keeps no other, since those of a large repository come to megabytes.
func (r *Repository) differing() map[string]sighting {
	differing := map[string]sighting{}
	names, readable := r.list()
	for _, name := range names {
		m, known := r.last(name)
		if known && !slices.Contains(readable, m.root) {
			continue // it stays as it was while its repository is away
		}
		if s := look(readable, name); s.stamp() != m.stamp && (s.found() || !s.unsure) {
			differing[name] = s
		}
	}
	return differing
}

// accept makes a sighting the model's known state, and reports whether that is news.
func (r *Repository) accept(name string, s sighting) bool {
	var m Model
	if s.found() {
		m = r.read(name, s)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.models[name]
	if s.found() {
		r.models[name] = m
	} else {
		delete(r.models, name)
	}
	return m.Revision != old.Revision || m.Dir != old.Dir || fmt.Sprint(m.Problem) != fmt.Sprint(old.Problem)
}
