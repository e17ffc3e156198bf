package repository

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// sighting is what a look at the disk showed of one name.
type sighting struct {
	root   *root
	dirs   []string // more than one is a fault
	tree   tree     // of the first
	unsure bool     // a folder that may hold it could not be read
}

func look(roots []*root, name string) (s sighting) {
	for _, root := range roots {
		dir := filepath.Join(root.dir, name)
		info, err := os.Stat(dir)
		switch {
		case err != nil:
			s.unsure = s.unsure || !errors.Is(err, fs.ErrNotExist)
		case info.IsDir():
			if !s.found() {
				s.root, s.tree = root, walk(dir, info)
			}
			s.dirs = append(s.dirs, dir)
		}
	}
	return s
}

func (s sighting) found() bool { return len(s.dirs) > 0 }

// stamp changes with anything that a listing shows, and so whenever reading the model again could give another result.
func (s sighting) stamp() string {
	if !s.found() {
		return ""
	}
	data := fmt.Appendf(nil, "%q", s.dirs)
	for _, f := range s.tree {
		data = binary.AppendUvarint(f.appendTo(data), uint64(f.mode))
	}
	return digest(data)
}
