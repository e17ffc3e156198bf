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
	"strings"
)

const maxFields = 256

// Response is a reply whose body is still to be read. It is valid until Close.
type Response struct {
	Status int
	Length int64   // of the body; -1 if the server did not say
	Fields []Field // less the hop-by-hop ones and Content-Length

	conn     *conn
	disarm   func() bool // stops the context from closing conn
	chunks   io.Reader   // the body, if it is chunked
	left     int64       // otherwise, the bytes to come; -1 until the server closes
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

func (r *Response) readHead() error {
	for r.Status < http.StatusOK { // informational replies come before the real one
		r.Fields, r.Length, r.chunks = r.Fields[:0], -1, nil
		if err := r.readStatus(); err != nil {
			return err
		}
		if err := r.readFields(); err != nil {
			return err
		}
	}
	switch {
	case r.Status == http.StatusNoContent || r.Status == http.StatusNotModified:
		r.Length, r.chunks = 0, nil
	case r.chunks != nil:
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
	const prefix = len("HTTP/1.1 ")
	if len(line) >= prefix+3 && bytes.HasPrefix(line, []byte("HTTP/1.")) {
		r.reusable = line[prefix-2] == '1'
		if r.Status, err = strconv.Atoi(string(line[prefix : prefix+3])); err == nil && r.Status >= http.StatusContinue {
			return nil
		}
	}
	return fmt.Errorf("the reply is not HTTP/1: %.40q", line)
}

func (r *Response) readFields() error {
	var connection []string
	for range maxFields {
		line, err := r.readLine()
		if err != nil {
			return err
		}
		if len(line) == 0 {
			r.reusable = r.reusable && !listed(connection, "close")
			r.Fields = slices.DeleteFunc(r.Fields, func(f Field) bool { return listed(connection, f.Name) })
			return nil
		}
		rawName, value, ok := bytes.Cut(line, []byte(":"))
		if !ok || len(rawName) == 0 {
			return fmt.Errorf("the reply has a malformed header: %.40q", line)
		}
		value = bytes.TrimSpace(value)
		switch name := canonical(rawName); {
		case name == "Content-Length":
			if r.Length, err = strconv.ParseInt(string(value), 10, 64); err != nil || r.Length < 0 {
				return fmt.Errorf("the reply has a bad Content-Length: %.40q", value)
			}
		case name == "Transfer-Encoding":
			if !strings.EqualFold(string(value), "chunked") {
				return fmt.Errorf("the reply has an unknown Transfer-Encoding: %.40q", value)
			}
			r.chunks = httputil.NewChunkedReader(r.conn.reader)
		case name == "Connection":
			if !bytes.EqualFold(value, []byte("keep-alive")) {
				connection = append(connection, string(value))
			}
		case !OwnField(name):
			r.addField(name, value)
		}
	}
	return errors.New("the reply has too many headers")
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
	for _, known := range [...]string{"Content-Type", "Content-Length", "Inference-Header-Content-Length", "Connection"} {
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
	return bytes.TrimRight(line, "\r\n"), err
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
	for {
		line, err := r.readLine()
		if err != nil {
			return err
		}
		if len(line) == 0 {
			r.ended = true
			return io.EOF
		}
	}
}

// Close ends the exchange. The connection is reused if the body was read to its end.
func (r *Response) Close() {
	c := r.conn
	if r.disarm() && r.ended && r.reusable && c.reader.Buffered() == 0 {
		c.pool.put(c)
	} else {
		c.pool.discard(c)
	}
}
