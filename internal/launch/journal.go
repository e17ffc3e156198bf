package launch

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
)

const (
	fileLimit   = 16 << 20  // then NAME.log becomes NAME.log.1
	recentLimit = 256 << 10 // at least this much stays in memory
)

// A journal is a server's log: in two files of bounded size, and its end in memory.
type journal struct {
	path string

	mu       sync.Mutex
	file     *os.File // nil if there is none; writing to it then fails harmlessly
	fileSize int64
	recent   []byte
	end      Mark
}

// openJournal appends, so that the log of a crash survives the restart.
func openJournal(dir, name string) (*journal, error) {
	if dir == "" {
		return &journal{}, nil
	}
	j := &journal{path: filepath.Join(dir, url.PathEscape(name)+".log")}
	if err := j.open(); err != nil {
		return nil, fmt.Errorf("open its log (choose a writable state folder): %w", err)
	}
	return j, nil
}

func (j *journal) open() (err error) {
	j.fileSize = 0
	if err := os.MkdirAll(filepath.Dir(j.path), 0o750); err != nil {
		return err
	}
	if j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640); err != nil {
		return err
	}
	info, err := j.file.Stat()
	if err != nil {
		return err
	}
	j.fileSize = info.Size()
	return nil
}

// Write keeps p in memory even when the file fails.
func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.end += Mark(len(p))
	j.recent = append(j.recent, p...)
	if len(j.recent) > 2*recentLimit {
		j.recent = append(j.recent[:0], j.recent[len(j.recent)-recentLimit:]...)
	}

	if j.path == "" {
		return len(p), nil
	}
	if j.fileSize+int64(len(p)) > fileLimit {
		j.file.Close()
		_ = os.Rename(j.path, j.path+".1") // someone may have removed it
		if err := j.open(); err != nil {
			return 0, err
		}
	}
	j.fileSize += int64(len(p))
	return j.file.Write(p)
}

func (j *journal) mark() Mark {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.end
}

// since returns as much of what followed mark as is still in memory.
func (j *journal) since(mark Mark) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	n := min(max(j.end-mark, 0), Mark(len(j.recent)))
	return string(j.recent[len(j.recent)-int(n):])
}

func (j *journal) close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.file.Close()
}
