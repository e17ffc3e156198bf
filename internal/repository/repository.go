// Package repository reads Triton model repositories on disk, and watches them.
//
// It finds what can be known to be wrong before a load, because Triton reports
// some faults only as "failed to poll", and hangs for good on others.
package repository

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// Repository is the models of one or more folders. It is safe for concurrent use.
type Repository struct {
	roots      []*root
	configName string

	mu     sync.Mutex
	models map[string]Model
}

// IsURL reports whether a repository is one such as s3://bucket, which only Triton can read.
func IsURL(dir string) bool { return strings.Contains(dir, "://") }

// Open reads the models in dirs, and leaves URLs to Triton.
// configName is Triton's --model-config-name, or "".
func Open(dirs []string, configName string) (*Repository, error) {
	r := &Repository{configName: configName, models: map[string]Model{}}
	for _, dir := range dirs {
		if IsURL(dir) {
			continue
		}
		root, err := openRoot(dir)
		if err != nil {
			return nil, err
		}
		r.roots = append(r.roots, root)
	}
	names, readable := r.list()
	for _, name := range names {
		if s := look(readable, name); s.found() {
			r.models[name] = r.read(name, s)
		}
	}
	return r, nil
}

// Models returns the models as last scanned, by name.
func (r *Repository) Models() []Model {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.models), func(a, b Model) int { return strings.Compare(a.Name, b.Name) })
}

// Lookup reads one model from disk now. While its repository cannot be read, it
// returns the model as last scanned. Any name is safe.
func (r *Repository) Lookup(name string) (Model, bool) {
	if !isModelName(name) {
		return Model{}, false
	}
	s := look(r.roots, name)
	if s.found() {
		return r.read(name, s), true
	}
	m, known := r.last(name)
	if known && (s.unsure || r.rootIsAway(m)) {
		return m, true
	}
	return Model{}, false
}

// InPlace reports whether the model file of each of m's versions is still where it was.
func (r *Repository) InPlace(m Model) bool {
	return !slices.ContainsFunc(m.Versions, func(version string) bool { return m.checkModelFile(nil, version) != nil })
}

func (r *Repository) last(name string) (Model, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m, ok := r.models[name]
	return m, ok
}

func (r *Repository) rootIsAway(m Model) bool {
	_, err := m.root.list()
	return err != nil
}

// list returns, in order, every name that is or may be a model's, and the roots that can be read.
func (r *Repository) list() (names []string, readable []*root) {
	for _, root := range r.roots {
		if listed, err := root.list(); err == nil { // Check tells why not
			names, readable = append(names, listed...), append(readable, root)
		}
	}
	r.mu.Lock()
	names = slices.AppendSeq(names, maps.Keys(r.models))
	r.mu.Unlock()
	slices.Sort(names)
	return slices.Compact(names), readable
}
