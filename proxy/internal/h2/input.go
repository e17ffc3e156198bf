package h2

import (
	"io"

	"github.com/berth-gateway/berth/proxy/internal/rawsock"
)

// tlsRecord is the most that one read from a TLS connection gives.
const tlsRecord = 16 << 10

// input reads a connection in large pieces, and has a buffer only while some of one is unread.
type input struct {
	from       io.Reader
	size       int
	beforeWait func() // if set, it is called before the connection is read

	buf    *[]byte
	unread []byte
}

func newInput(from io.Reader, secure bool) *input {
	if secure { // it cannot be waited for without a buffer
		return &input{from: from, size: tlsRecord}
	}
	return &input{from: from, size: socketBuffer}
}

func (in *input) Read(p []byte) (int, error) {
	if len(in.unread) == 0 {
		if in.beforeWait != nil {
			in.beforeWait()
		}
		buf, n, err := rawsock.ReadOnReady(in.from, in.size, buffers)
		if err != nil {
			return 0, err
		}
		in.buf, in.unread = buf, (*buf)[:n]
	}
	n := copy(p, in.unread)
	if in.unread = in.unread[n:]; len(in.unread) == 0 {
		buffers.Put(in.buf)
		in.buf, in.unread = nil, nil
	}
	return n, nil
}
