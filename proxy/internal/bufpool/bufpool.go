// Package bufpool reuses buffers whose sizes are powers of two. Unlike gRPC's pools, it does not clear them.
package bufpool

import (
	"math/bits"
	"sync"
)

const (
	minClass = 11 // gRPC's package mem gives no smaller buffer back
	maxClass = 23

	// Largest is the most that can be asked for.
	Largest = 1 << maxClass
)

// Pool is a mem.BufferPool. Its zero value is ready for concurrent use.
type Pool [maxClass - minClass + 1]sync.Pool

func classOf(n int) int { return max(minClass, bits.Len(uint(max(n, 1)-1))) }

// SizeFor returns the length of the buffer that Get gives for n bytes.
func SizeFor(n int) int { return 1 << classOf(n) }

// Get returns a buffer of at least n bytes.
func (p *Pool) Get(n int) *[]byte {
	buf, ok := p[classOf(n)-minClass].Get().(*[]byte)
	if !ok {
		return new(make([]byte, SizeFor(n)))
	}
	*buf = (*buf)[:cap(*buf)]
	return buf
}

// Put gives back a buffer that came from Get.
func (p *Pool) Put(buf *[]byte) { p[classOf(cap(*buf))-minClass].Put(buf) }
