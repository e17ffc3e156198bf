package repository

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxFiles ends a walk that a link has led out into the whole file system.
const maxFiles = 200_000

// file is one entry under a model's folder, with links followed.
type file struct {
	path     string // from the model's folder, with slashes
	size     int64
	modified int64
	mode     fs.FileMode
	err      error // it is a dangling link, or a folder that cannot be listed
}

// hidden files are no part of a model, but one that grows shows a copy in progress.
func (f file) hidden() bool { return isHidden(path.Base(f.path)) }

// tree is a model's files in a stable order, the folder itself (".") first.
type tree []file

func walk(dir string, info fs.FileInfo) tree {
	var t tree
	t.addFolder(dir, ".", []fs.FileInfo{info})
	return t
}

func (t *tree) addFolder(dir, rel string, ancestors []fs.FileInfo) {
	entries, err := os.ReadDir(dir)
	*t = append(*t, file{path: rel, mode: fs.ModeDir, err: err})
	for _, e := range entries {
		if slices.Contains(litter, e.Name()) || len(*t) >= maxFiles {
			continue
		}
		full, rel := filepath.Join(dir, e.Name()), path.Join(rel, e.Name())
		switch info, err := os.Stat(full); {
		case err != nil:
			*t = append(*t, file{path: rel, err: err})
		case info.Mode().IsRegular():
			*t = append(*t, file{path: rel, size: info.Size(), modified: info.ModTime().UnixNano(), mode: info.Mode()})
		case info.IsDir() && !isHidden(e.Name()) && !slices.ContainsFunc(ancestors, func(a fs.FileInfo) bool { return os.SameFile(a, info) }):
			t.addFolder(full, rel, append(ancestors, info))
		}
	}
}

func (t tree) find(path string) (file, bool) {
	if i := slices.IndexFunc(t, func(f file) bool { return f.path == path }); i >= 0 {
		return t[i], true
	}
	return file{}, false
}

// names lists what is in one folder of the tree.
func (t tree) names(folder string) []string {
	var names []string
	for _, f := range t {
		if f.path != "." && path.Dir(f.path) == folder && !f.hidden() {
			names = append(names, path.Base(f.path))
		}
	}
	return names
}

// size adds up the files of the given versions, and those beside the versions.
func (t tree) size(versions []string) int64 {
	var total int64
	for _, f := range t {
		top, _, nested := strings.Cut(f.path, "/")
		if _, numbered := versionNumber(top); !f.hidden() && (!nested || !numbered || slices.Contains(versions, top)) {
			total += f.size
		}
	}
	return total
}

// revision counts the config by its text, so that saving it unchanged reloads nothing.
func (t tree) revision(configPath string, configText []byte) string {
	var data []byte
	for _, f := range t {
		if f.path != configPath && !f.hidden() {
			data = f.appendTo(data)
		}
	}
	return digest(append(data, configText...))
}

func (f file) appendTo(data []byte) []byte {
	if f.err != nil {
		f.size = -1
	}
	data = append(append(data, f.path...), 0)
	return binary.AppendVarint(binary.AppendVarint(data, f.size), f.modified)
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
