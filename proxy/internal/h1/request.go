package h1

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berth-gateway/berth/proxy/internal/connpool"
)

// Request is what Do sends.
type Request struct {
	Method string
	Target string      // path and query, exactly as they go on the wire
	Header http.Header // as net/http's server checked them; all but those of OwnField are sent
	Body   Body        // nil for none
	// Linger is how long the head of the reply is still awaited once the context has ended.
	Linger time.Duration
}

// Body is a request body that can be sent any number of times.
type Body interface {
	Len() int64
	Bytes() ([]byte, bool) // the whole body, if it is in memory
	io.WriterTo
}

// lender is a Body that can be written without a copy. See spool.Body.
type lender interface {
	Lend(socket io.Writer) error
	Settle()
}

// Bytes is a Body in a slice.
type Bytes []byte

// Len implements Body.
func (b Bytes) Len() int64 { return int64(len(b)) }

// Bytes implements Body.
func (b Bytes) Bytes() ([]byte, bool) { return b, true }

// WriteTo implements Body.
func (b Bytes) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(b)
	return int64(n), err
}

// Addressable reports whether a name can stand in a path as it is. Triton decodes no escapes.
func Addressable(name string) bool { return !strings.ContainsAny(name, " ?#") }

// Do sends req and reads the head of the reply, which the caller must close.
// When ctx ends the connection is closed, which is how HTTP/1.1 cancels; but see Linger.
// An error wraps connpool.ErrNotSent if the server cannot have run the request.
func (p *Pool) Do(ctx context.Context, req *Request) (*Response, error) {
	c, err := p.conns.Get(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", connpool.ErrNotSent, err)
	}
	resp := &c.response
	*resp = Response{conn: c, Fields: resp.Fields[:0], disarm: context.AfterFunc(ctx, c.abort)}

	writeErr := c.write(req)
	// A server may refuse a request, and hang up, before it has all been written.
	c.linger.Store(int64(req.Linger))
	err = resp.readHead(req.Method)
	if c.linger.Store(0); ctx.Err() != nil {
		c.abort() // the first time, it may only have lingered
	}
	if err != nil {
		resp.Close()
		if writeErr != nil {
			return nil, fmt.Errorf("%w: %w", connpool.ErrNotSent, writeErr)
		}
		return nil, err
	}
	c.Answered = time.Now()
	if writeErr != nil {
		resp.reusable, resp.loan = false, nil // its loan stays open
	}
	return resp, nil
}

func (c *conn) write(req *Request) error {
	body := req.Body
	if body == nil {
		body = Bytes(nil)
	}
	c.head = appendHead(c.head[:0], req, c.pool.host, body.Len())
	data, inMemory := body.Bytes()
	if inMemory && len(data) <= smallBody {
		c.head, data = append(c.head, data...), nil
	}
	_, err := c.Write(c.head)
	switch loan, lends := body.(lender); {
	case err != nil:
	case !inMemory:
		_, err = body.WriteTo(c.Conn.Conn)
	case lends && len(data) >= largeBody && c.pool.plain:
		c.response.loan, err = loan, loan.Lend(c.Conn.Conn)
	case data != nil:
		_, err = c.Write(data)
	}
	return err
}

func appendHead(b []byte, req *Request, host string, length int64) []byte {
	b = append(b, req.Method...)
	b = append(b, ' ')
	b = append(b, req.Target...)
	b = append(b, " HTTP/1.1\r\nHost: "...)
	b = append(b, host...)
	b = append(b, "\r\nContent-Length: "...)
	b = strconv.AppendInt(b, length, 10)
	b = append(b, "\r\n"...)

	for name, values := range req.Header {
		if OwnField(name) {
			continue
		}
		for _, value := range values {
			b = append(b, name...)
			b = append(b, ": "...)
			b = append(b, value...)
			b = append(b, "\r\n"...)
		}
	}
	return append(b, "\r\n"...)
}

// RemoveHopByHop removes the fields that belong to the connection on which a header came.
func RemoveHopByHop(header http.Header) {
	for _, list := range header["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	maps.DeleteFunc(header, func(name string, _ []string) bool { return OwnField(name) })
}

// OwnField reports whether a header belongs to one connection or to its framing.
func OwnField(name string) bool {
	switch name {
	case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Expect", "Content-Length", "Host":
		return true
	}
	return false
}

// listed reports whether token is in one of the comma-separated lists.
func listed(lists []string, token string) bool {
	for _, list := range lists {
		for item := range strings.SplitSeq(list, ",") {
			if strings.EqualFold(strings.TrimSpace(item), token) {
				return true
			}
		}
	}
	return false
}
