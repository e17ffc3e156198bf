package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
)

// ErrEmpty is wrapped by Check when a repository has no model.
var ErrEmpty = errors.New("has no models")

const layout = "each model needs a folder with a numbered version in it, such as my_model/1/model.onnx"

// root is one repository folder.
type root struct {
	dir    string
	filled atomic.Pointer[fs.FileInfo] // the folder in which models were last seen
}

func openRoot(dir string) (*root, error) {
	abs, err := filepath.Abs(dir) // links stay, so that a swapped one is followed
	if err != nil {
		return nil, err
	}
	r := &root{dir: abs}
	_, err = r.list()
	return r, err
}

// list returns the names that may be models.
func (r *root) list() ([]string, error) {
	info, err := os.Stat(r.dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("model repository %s does not exist; name yours with --models, or make an example with `berth init DIR`", r.dir)
	case err == nil && !info.IsDir():
		return nil, fmt.Errorf("model repository %s is a file; name a folder with --models: %s", r.dir, layout)
	}
	var entries []fs.DirEntry
	if err == nil {
		entries, err = os.ReadDir(r.dir)
	}
	if err != nil {
		return nil, fmt.Errorf("model repository %s cannot be read: %w; check its mount and its permissions", r.dir, err)
	}
	var names []string
	for _, e := range entries {
		if isModelName(e.Name()) && !e.Type().IsRegular() {
			names = append(names, e.Name())
		}
	}
	// A lost mount shows as another folder, an empty one, at the same path.
	if len(names) > 0 {
		r.filled.Store(&info)
	} else if before := r.filled.Load(); before != nil && !os.SameFile(*before, info) {
		return nil, fmt.Errorf("model repository %s was replaced by an empty folder; check its mount", r.dir)
	}
	return names, nil
}

// Check reports a repository that cannot be read now, or ErrEmpty if none has a model.
func (r *Repository) Check() error {
	for _, root := range r.roots {
		if _, err := root.list(); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(r.Models(), func(m Model) bool { return m.shaped }) {
		return nil
	}
	var errs []error
	for _, root := range r.roots {
		errs = append(errs, fmt.Errorf("model repository %s %w; %s", root.dir, ErrEmpty, root.advice()))
	}
	return errors.Join(errs...)
}

// advice notices a path that is one level too deep, or too shallow.
func (r *root) advice() string {
	if isModelFolder(r.dir) {
		return "it is itself a model, so name the folder above it: --models " + filepath.Dir(r.dir)
	}
	names, _ := r.list()
	for _, name := range names {
		dir := filepath.Join(r.dir, name)
		inner, _ := os.ReadDir(dir)
		if slices.ContainsFunc(inner, func(e fs.DirEntry) bool { return isModelFolder(filepath.Join(dir, e.Name())) }) {
			return "there are models one level down, so try --models " + dir
		}
	}
	return layout + "; `berth init DIR` writes examples"
}

func isModelFolder(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		_, numbered := versionNumber(e.Name())
		return e.Name() == configFile || numbered && !e.Type().IsRegular()
	})
}
