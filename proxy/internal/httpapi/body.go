package httpapi

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/berth-gateway/berth/internal/units"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
	"github.com/berth-gateway/berth/proxy/internal/spool"
	"github.com/berth-gateway/berth/proxy/internal/wire"
)

const (
	// maxShortBody bounds the bodies of all calls but inference and Triton's load.
	maxShortBody = 1 << 20
	// maxRatio is the most by which deflate can shrink anything.
	maxRatio = 1032
)

// The headers that say how to read a body.
const (
	encodingHeader = "Content-Encoding"
	jsonSizeHeader = "Inference-Header-Content-Length"
)

// patientReader gives a body more time whenever some of it arrives.
type patientReader struct {
	c        *gin.Context
	patience time.Duration
}

func (p *patientReader) Read(buf []byte) (int, error) {
	n, err := p.c.Request.Body.Read(buf)
	if err == nil {
		_ = http.NewResponseController(p.c.Writer).SetReadDeadline(time.Now().Add(p.patience))
	}
	return n, err
}

// readBody takes in the whole body, so that a slow client holds no model. The caller closes it.
func (s *server) readBody(c *gin.Context, limit int64) (*spool.Body, error) {
	body, err := s.Spool.Read(&patientReader{c, s.Limits.ReadTimeout}, c.Request.ContentLength, limit)
	if err != nil {
		return nil, s.bodyRefusal(err, limit)
	}
	c.Request.Body = http.NoBody
	return body, nil
}

func (s *server) bodyRefusal(err error, limit int64) error {
	switch _, disk := errors.AsType[*spool.DiskError](err); {
	case errors.Is(err, spool.ErrTooLarge) && limit == maxShortBody:
		return refusal.New(refusal.TooLarge, "this call takes a body of at most %s", units.Bytes(limit))
	case errors.Is(err, spool.ErrTooLarge):
		return refusal.New(refusal.TooLarge, "the request is larger than %s; send less at once, or raise limits.body and limits.buffered", units.Bytes(limit))
	case errors.Is(err, spool.ErrFull):
		return s.BuffersFull()
	case disk:
		return refusal.New(refusal.Unavailable, "cannot keep the request on disk: %v; make room, or set TMPDIR to another folder", err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refusal.New(refusal.SlowClient, "none of the request's body came for %s; send it faster, or raise limits.read_timeout", units.Duration(s.Limits.ReadTimeout))
	}
	return refusal.New(refusal.Invalid, "cannot read the request's body: %v", err)
}

// readAll returns the body of a call that Berth answers itself.
func (s *server) readAll(c *gin.Context, limit int64) ([]byte, error) {
	body, err := s.readBody(c, limit)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	if err := checkDepth(body, nil, body.Len()); err != nil { // some of these bodies go on to Triton
		return nil, err
	}
	return io.ReadAll(body.Reader())
}

// plainText returns a body as Triton will read it. One that does not decompress
// is empty here, and gets its error from Triton.
func plainText(body *spool.Body, header http.Header) io.Reader {
	r, err := body.Reader(), error(nil)
	switch header.Get(encodingHeader) {
	case "gzip":
		r, err = gzip.NewReader(r)
	case "deflate":
		r, err = zlib.NewReader(r)
	}
	if err != nil {
		return http.NoBody
	}
	return r
}

// checkDecompressed refuses a body that would be too large once Triton has decompressed it.
func (s *server) checkDecompressed(body *spool.Body, header http.Header) error {
	limit := s.Limits.Decompressed
	if body.Len() <= limit/maxRatio || header[encodingHeader] == nil {
		return nil
	}
	if n, _ := io.CopyN(io.Discard, plainText(body, header), limit+1); n > limit {
		return refusal.New(refusal.TooLarge, "the request decompresses to more than %s; send less at once, or raise limits.decompressed", units.Bytes(limit))
	}
	return nil
}

// checkDepth refuses a body whose JSON, which is its first size bytes, could crash Triton.
func checkDepth(body *spool.Body, header http.Header, size int64) error {
	if data, ok := body.Bytes(); ok && header[encodingHeader] == nil && wire.SurelyShallow(data[:min(size, body.Len())]) {
		return nil
	}
	if wire.TooDeep(io.LimitReader(plainText(body, header), size)) {
		return refusal.New(refusal.Invalid, "the request's JSON is nested more than %d deep; flatten it", wire.MaxDepth)
	}
	return nil
}
