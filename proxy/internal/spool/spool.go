// Package spool holds request bodies so that they can be sent more than once:
// small ones in pooled memory, large ones in temporary files, and all of them
// within one budget.
package spool

import (
	"errors"
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	minClass = 12 // the smallest buffer is 4 KiB
	maxClass = 23 // a body over 8 MiB goes to disk

	// maxMemory bounds the buffers of all bodies together, as does the budget.
	// Past it even small bodies go to disk.
	maxMemory = 256 << 20

	// chunk is the unit in which files are written and read.
	chunk = 256 << 10
)

var (
	// ErrFull means that the budget is used up just now.
	ErrFull = errors.New("spool: budget used up")
	// ErrTooLarge means that a body passed the limit for one body.
	ErrTooLarge = errors.New("spool: body too large")
)

// DiskError is a failure of the spool's own files, as opposed to the sender's.
type DiskError struct{ Err error }

func (e *DiskError) Error() string { return e.Err.Error() }
func (e *DiskError) Unwrap() error { return e.Err }

// Spool is a budget for bodies and the buffers that they reuse. It is safe for
// concurrent use.
type Spool struct {
	budget  int64
	held    atomic.Int64
	memory  atomic.Int64
	buffers [maxClass - minClass + 1]sync.Pool
}

// New returns a spool that holds at most budget bytes. Its files are in the system's temporary folder.
func New(budget int64) *Spool { return &Spool{budget: budget} }

// Held returns the bytes of the budget that are in use.
func (s *Spool) Held() int64 { return s.held.Load() }

// Reserve takes n bytes of the budget for a message that is held elsewhere.
func (s *Spool) Reserve(n int64) error {
	if s.held.Add(n) > s.budget {
		s.held.Add(-n)
		return ErrFull
	}
	return nil
}

// Charge takes n bytes even past the budget, for a message that cannot be refused.
func (s *Spool) Charge(n int64) { s.held.Add(n) }

// Release returns what Reserve or Charge took.
func (s *Spool) Release(n int64) { s.held.Add(-n) }

// Buffer returns a pooled buffer of at least n bytes, which must not pass
// 8 MiB. Give it back with Recycle.
func (s *Spool) Buffer(n int) *[]byte {
	class := classOf(n)
	if buf, ok := s.buffers[class-minClass].Get().(*[]byte); ok {
		return buf
	}
	buf := make([]byte, 1<<class)
	return &buf
}

// Recycle gives back a buffer that came from Buffer.
func (s *Spool) Recycle(buf *[]byte) {
	s.buffers[classOf(len(*buf))-minClass].Put(buf)
}

// memoryFor returns a buffer for a body of n bytes, or nil if the body belongs on disk.
func (s *Spool) memoryFor(n int64) *[]byte {
	if n > 1<<maxClass {
		return nil
	}
	size := int64(1) << classOf(int(n))
	if s.memory.Add(size) > min(maxMemory, s.budget) {
		s.memory.Add(-size)
		return nil
	}
	return s.Buffer(int(n))
}

func (s *Spool) freeMemory(buf *[]byte) {
	s.memory.Add(-int64(len(*buf)))
	s.Recycle(buf)
}

func classOf(n int) int {
	return max(minClass, bits.Len(uint(max(n, 1)-1)))
}
