package tritonclient

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
)

const writeBufferSize = 32 << 10

// A requestBody lends the caller's memory to net/http, which may go on reading
// a body after Do has returned. Revoking the loan lets the caller reuse it.
type requestBody struct {
	mu      sync.Mutex
	parts   net.Buffers
	revoked bool
}

func (b *requestBody) size() (n int64) {
	for _, part := range b.parts {
		n += int64(len(part))
	}
	return n
}

func (b *requestBody) open() io.ReadCloser {
	if b.size() <= writeBufferSize { // net/http sends a bytes.Reader in one write with the headers
		return io.NopCloser(bytes.NewReader(bytes.Join(b.parts, nil)))
	}
	return &bodyReader{b, slices.Clone(b.parts)}
}

func (b *requestBody) revoke() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.revoked = true
}

type bodyReader struct {
	body *requestBody
	rest net.Buffers
}

func (r *bodyReader) Read(p []byte) (int, error) {
	r.body.mu.Lock()
	defer r.body.mu.Unlock()
	if r.body.revoked && len(r.rest) > 0 {
		return 0, http.ErrBodyReadAfterClose
	}
	return r.rest.Read(p)
}

func (*bodyReader) Close() error { return nil }

func decompress(resp *http.Response) (io.Reader, error) {
	switch encoding := resp.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
		return resp.Body, nil
	case string(Gzip):
		return gzip.NewReader(resp.Body)
	case string(Deflate):
		return zlib.NewReader(resp.Body)
	default:
		return nil, fmt.Errorf("unknown Content-Encoding %q", encoding)
	}
}

func readBody(resp *http.Response, limit int) ([]byte, error) {
	r, err := decompress(resp)
	if err != nil {
		return nil, err
	}
	return readAll(r, nil, resp.ContentLength, limit)
}

// readAll appends r to buf. The expected size is only the sender's word, so
// memory is committed in step with the bytes that do arrive.
func readAll(r io.Reader, buf []byte, expected int64, limit int) ([]byte, error) {
	const trusted, growth = 4 << 20, 8
	if expected > int64(limit) {
		return nil, errTooLarge(limit)
	}
	for start := len(buf); ; {
		if got := int64(len(buf) - start); len(buf) == cap(buf) || got == 0 {
			more := max(got, 512)
			if got <= expected {
				more = min(expected-got, max(trusted, got*growth))
			}
			buf = slices.Grow(buf, int(min(more, int64(limit)-got))+1) // one spare, to meet the end in
		}
		n, err := r.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		switch {
		case len(buf)-start > limit:
			return nil, errTooLarge(limit)
		case errors.Is(err, io.EOF):
			return buf, nil
		case err != nil:
			return nil, err
		}
	}
}

func isDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

func errTooLarge(limit int) error {
	return fmt.Errorf("it is larger than %d bytes: see WithMaxMessageSize", limit)
}
