package repository

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-gateway/berth/internal/textfile"
	"github.com/berth-gateway/berth/tritonclient"
	"github.com/berth-gateway/berth/tritonclient/inference"
)

const configFile = "config.pbtxt"

// Model is one model's folder, as it was when it was read. Do not change its slices.
type Model struct {
	Name, Dir string
	Revision  string                    // changes with the files and the config; stable across restarts
	Config    *tritonclient.ModelConfig // nil if there is none, or it does not parse
	Override  bool                      // Triton cannot read the config as it was saved, so each load must carry Config
	Backend   string                    // from the config, or the files; "ensemble" for one
	Versions  []string                  // those that the version policy selects, ascending
	FileBytes int64                     // the selected versions' files, and those beside the versions
	Problem   error                     // why it cannot load, with the fix; nil if nothing is known to be wrong

	root   *root
	stamp  string
	shaped bool // it has a config or a version, so it was meant as a model
}

func (r *Repository) read(name string, s sighting) Model {
	m := Model{Name: name, Dir: s.dirs[0], root: s.root, stamp: s.stamp()}
	configPath := r.configPath(s.tree)
	text, configErr := m.readConfig(configPath)
	present := versionsIn(s.tree)
	m.Revision = s.tree.revision(configPath, text)
	m.Versions = selectVersions(present, m.Config.Proto().GetVersionPolicy())
	m.Backend = m.backend(s.tree)
	m.FileBytes = s.tree.size(m.Versions)
	m.shaped = configPath != "" || len(present) > 0

	switch {
	case len(s.dirs) > 1:
		m.Problem = fmt.Errorf("model %q appears in two or more repositories (%s); remove or rename all but one", name, strings.Join(s.dirs, ", "))
	case s.tree[0].err != nil:
		m.Problem = unreadable(s.tree[0].err)
	default:
		m.Problem = cmp.Or(configErr, m.checkName(configPath), m.checkVersions(s.tree, present), m.checkFiles(s.tree))
	}
	return m
}

// configPath is the config that Triton would read, or "".
func (r *Repository) configPath(t tree) string {
	if f, ok := t.find("configs/" + r.configName + ".pbtxt"); ok && r.configName != "" {
		return f.path
	}
	f, _ := t.find(configFile)
	return f.path
}

func (m *Model) readConfig(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	path = filepath.Join(m.Dir, path)
	saved, err := os.ReadFile(path)
	if err != nil {
		return nil, unreadable(err)
	}
	if m.Config, err = tritonclient.ReadModelConfig(path); err != nil {
		return saved, fmt.Errorf("%w; correct the file", err)
	}
	// Triton reads only the text format, and only in plain UTF-8.
	text, err := io.ReadAll(textfile.NewReader(bytes.NewReader(saved)))
	m.Override = !bytes.Equal(text, saved) || bytes.HasPrefix(bytes.TrimSpace(text), []byte("{"))
	return saved, err
}

// versionNumber reads a folder's name as Triton does: digits, with no leading zero.
func versionNumber(name string) (int64, bool) {
	n, err := strconv.ParseInt(name, 10, 64)
	return n, err == nil && n >= 0 && strconv.FormatInt(n, 10) == name
}

func versionsIn(t tree) []int64 {
	var versions []int64
	for _, f := range t {
		if n, ok := versionNumber(f.path); ok && f.mode.IsDir() {
			versions = append(versions, n)
		}
	}
	slices.Sort(versions)
	return versions
}

func selectVersions(present []int64, policy *inference.ModelVersionPolicy) []string {
	latest := 1
	if policy.GetLatest() != nil {
		latest = int(policy.GetLatest().GetNumVersions())
	}
	var selected []string
	for i, n := range present {
		chosen := policy.GetAll() != nil || len(present)-i <= latest
		if specific := policy.GetSpecific(); specific != nil {
			chosen = slices.Contains(specific.GetVersions(), n)
		}
		if chosen {
			selected = append(selected, strconv.FormatInt(n, 10))
		}
	}
	return selected
}
