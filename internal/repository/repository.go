// Package repository reads Triton model repositories on disk, and watches them.
//
// It finds what can be known to be wrong before a load, because Triton reports
// some faults only as "failed to poll", and hangs for good on others.
package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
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

// Open reads the models in dirs. URLs such as s3:// are left to Triton.
// configName is Triton's --model-config-name, or "".
func Open(dirs []string, configName string) (*Repository, error) {
	r := &Repository{configName: configName, models: map[string]Model{}}
	for _, dir := range dirs {
		if strings.Contains(dir, "://") {
			continue
		}
		root, err := openRoot(dir)
		if err != nil {
			return nil, err
		}
		r.roots = append(r.roots, root)
	}
	for name, s := range r.scan() {
		r.models[name] = r.read(name, s)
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
	var s sighting
	for _, root := range r.roots {
		s.look(root, name)
	}
	if len(s.dirs) > 0 {
		return r.read(name, s), true
	}
	m, known := r.last(name)
	if known && (s.unsure || r.rootIsAway(m)) {
		return m, true
	}
	return Model{}, false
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

// sighting is what a look at the disk showed of one name.
type sighting struct {
	root   *root
	dirs   []string // more than one is a fault
	tree   tree     // of the first
	unsure bool     // a folder that may hold it could not be read
}

func (s *sighting) look(root *root, name string) {
	dir := filepath.Join(root.dir, name)
	info, err := os.Stat(dir)
	switch {
	case err != nil:
		s.unsure = s.unsure || !errors.Is(err, fs.ErrNotExist)
	case info.IsDir():
		if s.dirs = append(s.dirs, dir); len(s.dirs) == 1 {
			s.root, s.tree = root, walk(dir, info)
		}
	}
}

// stamp changes whenever reading the model again could give another result.
func (s sighting) stamp() string {
	if len(s.dirs) == 0 {
		return ""
	}
	return fmt.Sprint(s.dirs, s.tree.stamp())
}

// scan looks at every model folder that can be seen.
func (r *Repository) scan() map[string]sighting {
	seen := map[string]sighting{}
	for _, root := range r.roots {
		names, _ := root.list() // Watch and Check ask a root why it lists nothing
		for _, name := range names {
			s := seen[name]
			if s.look(root, name); len(s.dirs) > 0 {
				seen[name] = s
			}
		}
	}
	return seen
}
