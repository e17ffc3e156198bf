package h2

import (
	"google.golang.org/grpc/mem"

	"github.com/berth-gateway/berth/proxy/internal/bufpool"
)

const socketBuffer = 256 << 10

var buffers = new(bufpool.Pool)

// queue is the bytes that have come on a stream. Small frames share a buffer,
// so that its memory follows their bytes and not their number.
type queue struct {
	chunks mem.BufferSlice
	spare  []byte // at the end of the last chunk
	start  int    // of the bytes in the first
	size   int
}

func (q *queue) push(data []byte) {
	for q.size += len(data); len(data) > 0; {
		if len(q.spare) == 0 {
			buf := buffers.Get(len(data))
			q.chunks, q.spare = append(q.chunks, mem.NewBuffer(buf, buffers)), *buf
		}
		n := copy(q.spare, data)
		q.spare, data = q.spare[n:], data[n:]
	}
}

// take removes n bytes, which must be there, and returns them for the caller to free.
func (q *queue) take(n int) mem.BufferSlice {
	parts := make(mem.BufferSlice, 0, n/frameSize+2)
	q.remove(n, func(chunk mem.Buffer, from, to int) { parts = append(parts, chunk.Slice(from, to)) })
	return parts
}

// read fills p, for which enough must be there.
func (q *queue) read(p []byte) {
	q.remove(len(p), func(chunk mem.Buffer, from, to int) { p = p[copy(p, chunk.ReadOnlyData()[from:to]):] })
}

func (q *queue) remove(n int, use func(chunk mem.Buffer, from, to int)) {
	for q.size -= n; n > 0; {
		first := q.chunks[0]
		end := min(first.Len(), q.start+n)
		use(first, q.start, end)
		if n, q.start = n-(end-q.start), end; end == first.Len() {
			first.Free()
			q.chunks[0], q.chunks, q.start = nil, q.chunks[1:], 0
		}
	}
	if q.size == 0 {
		q.free()
	}
}

func (q *queue) free() {
	q.chunks.Free()
	*q = queue{}
}
