package h1

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"

	"golang.org/x/net/http/httpguts"
)

const (
	maxFields  = 256
	maxInterim = 8 // informational heads, which come before the real one
)

var errTooManyFields = errors.New("the reply has too many headers")

// Response is a reply whose body is still to be read. It is valid until Close.
type Response struct {
	Status int
	Length int64   // of the body; -1 if the server did not say
	Fields []Field // less the hop-by-hop ones and Content-Length

	conn     *conn
	disarm   func() bool // stops the context from closing conn
	loan     lender      // the request's body, if it was lent
	chunks   io.Reader   // the body, if it is chunked
	left     int64       // otherwise, the bytes to come; -1 until the server closes
	old      bool        // it is HTTP/1.0
	trailing bool        // the last chunk has been read
	reusable bool
	ended    bool
}

// Field is one header. Its name is canonical, and Values has one element, which
// must not be changed.
type Field struct {
	Name   string
	Values []string
}

// Get returns the first value of a header, whose name must be canonical.
func (r *Response) Get(name string) string {
	for _, f := range r.Fields {
		if f.Name == name {
			return f.Values[0]
		}
	}
	return ""
}

func (r *Response) readHead(method string) error {
	for interim := 0; r.Status < http.StatusOK; interim++ {
		if interim > maxInterim {
			return errors.New("the reply has too many informational heads")
		}
		r.Fields, r.Length, r.chunks = r.Fields[:0], -1, nil
		if err := r.readStatus(); err != nil {
			return err
		}
		if err := r.readFields(); err != nil {
			return err
		}
	}
	switch {
	case r.Status == http.StatusNoContent || r.Status == http.StatusNotModified || method == http.MethodHead:
		r.Length, r.chunks = 0, nil
	case r.chunks != nil:
		r.reusable = r.reusable && r.Length < 0 // with both, the server may mean another end than we take
		r.Length = -1
	case r.Length < 0:
		r.reusable = false
	}
	r.left, r.ended = r.Length, r.Length == 0
	return nil
}

func (r *Response) readStatus() error {
	line, err := r.readLine()
	if err != nil {
		return err
	}
	version, rest, _ := bytes.Cut(line, []byte(" "))
	code, _, _ := bytes.Cut(rest, []byte(" "))
	r.Status, _ = strconv.Atoi(string(code))
	r.old = string(version) == "HTTP/1.0"
	r.reusable = string(version) == "HTTP/1.1"
	known := len(code) == 3 && r.Status >= http.StatusContinue && r.Status != http.StatusSwitchingProtocols
	if !known || !r.old && !r.reusable {
		return fmt.Errorf("the reply is not HTTP/1: %.40q", line)
	}
	return nil
}

func (r *Response) readFields() error {
	var connection []string
	for range maxFields {
		name, value, err := r.readField()
		switch {
		case err != nil:
		case name == "":
			r.reusable = r.reusable && !listed(connection, "close")
			r.Fields = slices.DeleteFunc(r.Fields, func(f Field) bool { return listed(connection, f.Name) })
			return nil
		case name == "Content-Length":
			err = r.setLength(value)
		case name == "Transfer-Encoding":
			err = r.setChunked(value)
		case name == "Connection":
			if !bytes.EqualFold(value, []byte("keep-alive")) {
				connection = append(connection, string(value))
			}
		case !OwnField(name):
			r.addField(name, value)
		}
		if err != nil {
			return err
		}
	}
	return errTooManyFields
}

// readField returns a header's canonical name and its value, or no name at the end of the headers.
func (r *Response) readField() (name string, value []byte, err error) {
	line, err := r.readLine()
	if err != nil || len(line) == 0 {
		return "", nil, err
	}
	spelled, value, ok := bytes.Cut(line, []byte(":"))
	name = canonical(spelled)
	if !ok || !httpguts.ValidHeaderFieldName(name) || slices.ContainsFunc(value, isControl) {
		return "", nil, fmt.Errorf("the reply has a malformed header: %.40q", line)
	}
	return name, bytes.Trim(value, " \t"), nil
}

func isControl(c byte) bool { return c < ' ' && c != '\t' || c == 0x7f }

func (r *Response) setLength(value []byte) error {
	length, err := strconv.ParseUint(string(value), 10, 63)
	if err != nil || r.Length >= 0 && r.Length != int64(length) {
		return fmt.Errorf("the reply has a bad Content-Length: %.40q", value)
	}
	r.Length = int64(length)
	return nil
}

func (r *Response) setChunked(value []byte) error {
	if r.old || r.chunks != nil || len(value) != len("chunked") || !bytes.EqualFold(value, []byte("chunked")) {
		return fmt.Errorf("the reply has an unknown Transfer-Encoding: %.40q", value)
	}
	r.chunks = httputil.NewChunkedReader(r.conn.reader)
	return nil
}

// addField appends a header. Replies on a connection mostly repeat their
// headers, so the one that the last reply had in this place is kept if it is the same.
func (r *Response) addField(name string, value []byte) {
	if n := len(r.Fields); n < cap(r.Fields) {
		if last := r.Fields[:n+1][n]; last.Name == name && last.Values[0] == string(value) {
			r.Fields = r.Fields[:n+1]
			return
		}
	}
	r.Fields = append(r.Fields, Field{name, []string{string(value)}})
}

// canonical returns a header's canonical name, without allocating for those that Triton sends.
func canonical(name []byte) string {
	common := [...]string{"Content-Type", "Content-Length", "Inference-Header-Content-Length", "Connection"}
	for _, known := range common {
		if string(name) == known {
			return known
		}
	}
	return http.CanonicalHeaderKey(string(name))
}

func (r *Response) readLine() ([]byte, error) {
	line, err := r.conn.reader.ReadSlice('\n')
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err == nil && r.trailing && !bytes.HasSuffix(line, []byte("\r\n")) {
		err = errors.New("a line after the reply's last chunk does not end in CRLF")
	}
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r")), err
}

// Read reads the body. One that is cut short ends in io.ErrUnexpectedEOF.
func (r *Response) Read(p []byte) (n int, err error) {
	switch {
	case r.ended:
		return 0, io.EOF
	case r.chunks != nil:
		if n, err = r.chunks.Read(p); errors.Is(err, io.EOF) {
			err = r.skipTrailers()
		}
		return n, err
	case r.left < 0:
		return r.conn.reader.Read(p)
	}
	n, err = r.conn.reader.Read(p[:min(int64(len(p)), r.left)])
	if r.left -= int64(n); r.left == 0 {
		r.ended = true
		return n, io.EOF
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (r *Response) skipTrailers() error {
	r.trailing = true
	for range maxFields {
		name, _, err := r.readField()
		if err != nil {
			return err
		}
		if name == "" {
			r.ended = true
			return io.EOF
		}
	}
	return errTooManyFields
}

// EndsConnection says that the server will close the connection after this reply, though it has not said so.
func (r *Response) EndsConnection() { r.reusable = false }

// Close ends the exchange. The connection is reused if the body was read to its end.
func (r *Response) Close() {
	c := r.conn
	// A server may refuse a request and read it afterwards, but it has read one that it has served.
	if r.loan != nil && r.ended && r.Status == http.StatusOK {
		r.loan.Settle()
	}
	r.loan = nil
	if r.disarm() && r.ended && r.reusable && c.reader.Buffered() == 0 {
		c.pool.conns.Put(c)
	} else {
		c.pool.conns.Discard(c)
	}
}
