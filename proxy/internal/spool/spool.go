// Package spool holds request bodies so that they can be sent more than once:
// small ones in pooled memory, large ones in temporary files, and all of them
// within one budget.
package spool

import (
	"errors"
	"sync/atomic"

	"github.com/berth-gateway/berth/internal/fair"
	"github.com/berth-gateway/berth/proxy/internal/bufpool"
)

const (
	minBuffer = 4 << 10
	maxBuffer = bufpool.Largest // a larger body goes to disk

	// maxMemory bounds the buffers of all bodies together, as does the budget.
	// Past it even small bodies go to disk.
	maxMemory = 256 << 20

	// smallStart is the first buffer of a body that is given room as it comes.
	smallStart = 8 << 10

	// smallReply is the size up to which dropping a reply frees too little to be worth it.
	smallReply = 16 << 10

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

// Spool is a budget for bodies and the buffers that they reuse, as one tenant draws on it.
// It is safe for concurrent use.
type Spool struct {
	*shared
	tenant  fair.Tenant
	account *fair.Account
}

type shared struct {
	budget  int64
	held    fair.Budget
	memory  atomic.Int64
	buffers bufpool.Pool
}

// New returns a spool that holds at most budget bytes. Its files are in the system's temporary folder.
func New(budget int64) *Spool {
	all := &shared{budget: budget}
	return &Spool{shared: all, account: all.held.Account(fair.Tenant{})}
}

// For returns the spool as a tenant has it. Bytes go back through the one that they were taken from.
func (s *Spool) For(t fair.Tenant) *Spool {
	if !t.Rivals {
		return s
	}
	return &Spool{s.shared, t, s.held.Account(t)}
}

// Most returns the size past which the tenant has no room for a body, even if nothing else is held.
func (s *Spool) Most() int64 { return s.tenant.Most(s.budget) }

// Fits reports whether the tenant could take n more bytes just now.
func (s *Spool) Fits(n int64) bool { return s.account.Fits(s.tenant, n, s.budget) }

// Budget returns the most that the spool is to hold.
func (s *Spool) Budget() int64 { return s.budget }

// Held returns the bytes of the budget that are in use.
func (s *Spool) Held() int64 { return s.held.Total() }

// Take takes n bytes of the budget for a message that is held elsewhere.
func (s *Spool) Take(n int64) error {
	if !s.account.Take(s.tenant, n, s.budget) {
		return ErrFull
	}
	return nil
}

// Charge takes n bytes even past the budget, for a message that cannot be refused.
func (s *Spool) Charge(n int64) { s.account.Add(n) }

// Squeeze takes n bytes for a message that has already cost its work. It fails
// only for a large one, and only if the tenant's part of the budget was passed before it came.
func (s *Spool) Squeeze(n int64) bool {
	if n > smallReply && !s.Fits(0) {
		return false
	}
	s.Charge(n)
	return true
}

// Release returns what Take, Charge or Squeeze took.
func (s *Spool) Release(n int64) { s.account.Add(-n) }

// Buffer returns a pooled buffer of at least n bytes, which must not pass
// 8 MiB. Give it back with Recycle.
func (s *Spool) Buffer(n int) *[]byte { return s.buffers.Get(max(n, minBuffer)) }

// Recycle gives back a buffer that came from Buffer.
func (s *Spool) Recycle(buf *[]byte) { s.buffers.Put(buf) }

// memoryFor returns a buffer for a body of n bytes, or nil if the body belongs on disk.
func (s *Spool) memoryFor(n int64) *[]byte {
	if n > maxBuffer {
		return nil
	}
	size := int64(bufpool.SizeFor(max(int(n), minBuffer)))
	if s.memory.Add(size) > s.maxMemory() {
		s.memory.Add(-size)
		return nil
	}
	return s.Buffer(int(n))
}

func (s *Spool) maxMemory() int64 { return min(maxMemory, s.budget) }

func (s *Spool) freeMemory(buf *[]byte) {
	s.memory.Add(-int64(len(*buf)))
	s.Recycle(buf)
}
