package repository

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// shellSpecial breaks the command line with which Triton starts a Python worker.
const shellSpecial = " '\"`$&;|<>()"

func unreadable(err error) error {
	return fmt.Errorf("%w; make it readable, and check any link on the way", err)
}

func (m *Model) checkName(configPath string) error {
	if named := m.Config.Proto().GetName(); named != "" && named != m.Name {
		return fmt.Errorf("%s says name: %q, but the folder is %q; make them the same, or remove the name",
			filepath.Join(m.Dir, configPath), named, m.Name)
	}
	if i := strings.IndexAny(m.Name, shellSpecial); i >= 0 && m.runsInPython() {
		what := fmt.Sprintf("%q", m.Name[i])
		if m.Name[i] == ' ' {
			what = "a space"
		}
		return fmt.Errorf("the name %q has %s in it, with which Triton cannot start a Python worker; rename the folder %s", m.Name, what, m.Dir)
	}
	return nil
}

func (m *Model) checkVersions(t tree, present []int64) error {
	switch {
	case len(m.Versions) > 0:
		return nil
	case len(present) > 0:
		return fmt.Errorf("%s has versions %v, but its version_policy selects none of them; change the policy, or add the version's folder", m.Dir, present)
	case m.Backend == "ensemble":
		return fmt.Errorf("%s has no version folder, which even an ensemble needs; make an empty one: mkdir %s", m.Dir, filepath.Join(m.Dir, "1"))
	}
	return fmt.Errorf("%s has no version folder (%s); put the model's files in a folder named by a plain number, such as %s",
		m.Dir, holds(t, "."), filepath.Join(m.Dir, "1"))
}

func (m *Model) checkFiles(t tree) error {
	for _, version := range m.Versions {
		if folder, _ := t.find(version); folder.err != nil {
			return unreadable(folder.err)
		}
		if m.Backend == "" && m.Config.Proto().GetPlatform() == "" {
			return fmt.Errorf("%s has no model file that shows its backend (%s); name the file model.onnx, model.plan, model.pt or model.py, or set backend in %s",
				filepath.Join(m.Dir, version), holds(t, version), configFile)
		}
		if err := m.checkModelFile(t, version); err != nil {
			return err
		}
	}
	return nil
}

func (m *Model) checkModelFile(t tree, version string) error {
	wanted := m.modelFiles()
	for _, name := range wanted {
		full := filepath.Join(m.Dir, version, name)
		if filepath.IsAbs(name) {
			full = name
		}
		if info, err := os.Stat(full); err == nil {
			return checkFetched(full, info.Size())
		}
		if link, ok := t.find(path.Join(version, name)); ok && link.err != nil {
			return unreadable(link.err)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	return fmt.Errorf("%s has no %s (%s); add it, or name the model's file with default_model_filename in %s",
		filepath.Join(m.Dir, version), wanted[0], holds(t, version), configFile)
}

// checkFetched notices the pointer that Git leaves in place of a large file.
func checkFetched(path string, size int64) error {
	if size == 0 || size > 1024 {
		return nil
	}
	if text, _ := os.ReadFile(path); bytes.HasPrefix(text, []byte("version https://git-lfs.")) {
		return fmt.Errorf("%s is a Git LFS pointer, not the model; fetch it with `git lfs pull`", path)
	}
	return nil
}

// holds shows what is in a folder, where a near miss is easy to spot.
func holds(t tree, folder string) string {
	const most = 5
	names := t.names(folder)
	switch {
	case len(names) == 0:
		return "it is empty"
	case len(names) > most:
		names = append(names[:most], "...")
	}
	return "it holds " + strings.Join(names, ", ")
}
