package spool

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync/atomic"

	"github.com/berth-gateway/berth/proxy/internal/rawsock"
)

// Body is one request's bytes. Any number of goroutines may read it at once.
type Body struct {
	spool  *Spool
	buf    *[]byte  // the bytes, while there is no file
	file   *os.File // the bytes, once they have outgrown memory
	linked bool     // the file still has a name
	size   int64
	shares atomic.Int32 // holders beyond the first
	loans  atomic.Int32 // sockets that may still read from buf
}

// Read takes in all of r. length is its size, or -1 if that is not known, and
// limit the most that it may be. The caller closes the body.
func (s *Spool) Read(r io.Reader, length, limit int64) (*Body, error) {
	if length > limit {
		return nil, ErrTooLarge
	}
	if length > 0 && !s.Fits(length) {
		return nil, ErrFull
	}
	b := &Body{spool: s}
	if err := b.fill(r, length, limit); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Body) fill(r io.Reader, length, limit int64) error {
	for size := b.spool.firstSize(length); b.grow(size); size = nextSize(size, length) {
		if done, err := b.readInto((*b.buf)[b.size:size], r, length, limit); done || err != nil {
			return err
		}
	}
	if err := b.spill(); err != nil {
		return err
	}
	buf := b.spool.Buffer(chunk)
	defer b.spool.Recycle(buf)
	for {
		before := b.size
		done, err := b.readInto(*buf, r, length, limit)
		if err != nil {
			return err
		}
		if _, err := b.file.Write((*buf)[:b.size-before]); err != nil {
			return &DiskError{err}
		}
		if done {
			return nil
		}
	}
}

// firstSize returns the room with which a body begins. Room for all that it promises spares copies, but
// is given only from a part of the memory, so that bodies which never come cannot push the others to disk.
func (s *Spool) firstSize(length int64) int64 {
	switch {
	case length < 0:
		return smallStart
	case length > maxBuffer || s.memory.Load()+length <= s.maxMemory()/4:
		return length
	}
	return min(length, smallStart)
}

func nextSize(size, length int64) int64 {
	if length < 0 {
		return 4 * size
	}
	return min(4*size, length)
}

// readInto fills buf from r, and reports whether the body is complete. Bytes
// are charged as they come, so a promised body holds nothing, and an unfinished one its share.
func (b *Body) readInto(buf []byte, r io.Reader, length, limit int64) (done bool, err error) {
	for len(buf) > 0 && err == nil {
		var n int
		n, err = r.Read(buf)
		if b.size+int64(n) > limit {
			return false, ErrTooLarge
		}
		if err := b.spool.Take(int64(n)); err != nil {
			return false, err
		}
		b.size, buf = b.size+int64(n), buf[n:]
	}
	switch {
	case b.size == length:
		return true, nil
	case !errors.Is(err, io.EOF):
		return false, err
	case length >= 0:
		return false, io.ErrUnexpectedEOF
	}
	return true, nil
}

// grow moves the body to a buffer of size bytes, if memory is the place for it.
func (b *Body) grow(size int64) bool {
	buf := b.spool.memoryFor(size)
	if buf == nil {
		return false
	}
	if b.buf != nil {
		copy(*buf, (*b.buf)[:b.size])
		b.spool.freeMemory(b.buf)
	}
	b.buf = buf
	return true
}

// spill moves the body to a file. Where the system allows it the file has no
// name, so that not even a crash leaves it behind.
func (b *Body) spill() (err error) {
	if b.file, err = os.CreateTemp("", "berth-body-"); err != nil {
		return &DiskError{err}
	}
	b.linked = os.Remove(b.file.Name()) != nil
	if b.buf == nil {
		return nil
	}
	_, err = b.file.Write((*b.buf)[:b.size])
	b.spool.freeMemory(b.buf)
	b.buf = nil
	if err != nil {
		return &DiskError{err}
	}
	return nil
}

// Len returns the body's size.
func (b *Body) Len() int64 { return b.size }

// Bytes returns the body if it is in memory. The slice is valid until Close.
func (b *Body) Bytes() ([]byte, bool) {
	if b.file != nil {
		return nil, false
	}
	return (*b.buf)[:b.size], true
}

// Reader returns a reader at the start of the body.
func (b *Body) Reader() io.Reader {
	if data, ok := b.Bytes(); ok {
		return bytes.NewReader(data)
	}
	return io.NewSectionReader(b.file, 0, b.size)
}

// WriteTo writes the whole body to w.
func (b *Body) WriteTo(w io.Writer) (int64, error) {
	buf := b.spool.Buffer(chunk)
	defer b.spool.Recycle(buf)
	// Hiding w's ReadFrom keeps the copy in our larger buffer.
	return io.CopyBuffer(struct{ io.Writer }{w}, b.Reader(), *buf)
}

// Lend writes a body that is in memory to a socket, which may read from that memory until the peer has it all.
// Call Settle if that is known to have happened. If not, the memory is kept out of the next body.
func (b *Body) Lend(socket io.Writer) error {
	b.loans.Add(1)
	return rawsock.Lend(socket, (*b.buf)[:b.size])
}

// Settle ends one loan.
func (b *Body) Settle() { b.loans.Add(-1) }

// Share adds a holder, who closes the body too.
func (b *Body) Share() { b.shares.Add(1) }

// Close frees the body once its last holder has called it.
func (b *Body) Close() {
	if b.shares.Add(-1) >= 0 {
		return
	}
	b.spool.Release(b.size)
	if b.loans.Load() > 0 {
		rawsock.Disown(*b.buf)
	}
	if b.buf != nil {
		b.spool.freeMemory(b.buf)
	}
	if b.file != nil {
		b.file.Close()
	}
	if b.linked {
		os.Remove(b.file.Name())
	}
}
