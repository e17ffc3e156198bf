package launch

import (
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// A tap copies what processes write to w into a log. Unlike with io.Copy, anyone
// can make it catch up: Triton logs why a load failed just before it answers,
// and those lines must be there when the answer is explained.
type tap struct {
	r, w    *os.File
	raw     syscall.RawConn
	pumping sync.WaitGroup

	mu  sync.Mutex // keeps chunks in order
	log io.Writer
	buf [64 << 10]byte // a pipe's capacity, so one read empties it
}

func newTap(log io.Writer) (*tap, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	t := &tap{r: r, w: w, log: log}
	t.raw, _ = r.SyscallConn() // fails only for a nil file
	t.pumping.Go(func() {
		for t.raw.Read(t.copyChunk) == nil {
			continue // until close sets the deadline
		}
	})
	return t, nil
}

// copyChunk never blocks, and reports whether there was anything to copy.
func (t *tap) copyChunk(fd uintptr) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, _ := syscall.Read(int(fd), t.buf[:])
	if n <= 0 {
		return false
	}
	_, _ = t.log.Write(t.buf[:n]) // a full disk must not block Triton
	return true
}

func (t *tap) catchUp() {
	_ = t.raw.Control(func(fd uintptr) { t.copyChunk(fd) }) // once closed, it has caught up
}

func (t *tap) close() {
	_ = t.r.SetReadDeadline(time.Now())
	t.pumping.Wait()
	t.catchUp()
	t.r.Close()
	t.w.Close()
}
