// Package jsonwire reads and writes JSON as Triton does. Unlike encoding/json
// it takes bare NaN and Infinity, and leaves bytes that are not UTF-8 alone.
package jsonwire

import (
	"bytes"
	"fmt"
	"iter"
	"strconv"
)

// maxDepth is Triton's own limit on nesting.
const maxDepth = 100

// A Scanner reads values in order. After the first error it returns zero values
// and its loops end, so callers check once, with End.
type Scanner struct {
	src   []byte
	pos   int
	depth int
	err   error
}

// NewScanner returns a Scanner at the start of src.
func NewScanner(src []byte) *Scanner { return &Scanner{src: src} }

// End returns the first error, or one if anything is left unread.
func (s *Scanner) End() error {
	if s.Peek(); s.pos < len(s.src) {
		s.expected("the end")
	}
	return s.err
}

// Fail stops the scanner with err, unless it has stopped already.
func (s *Scanner) Fail(err error) {
	if s.err == nil {
		s.err, s.pos = err, len(s.src)
	}
}

func (s *Scanner) expected(what string) {
	s.Fail(fmt.Errorf("invalid JSON at byte %d: expected %s", s.pos, what))
}

// Peek returns the first byte of the next value, or 0 at the end.
func (s *Scanner) Peek() byte {
	for ; s.pos < len(s.src); s.pos++ {
		if c := s.src[s.pos]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *Scanner) expect(c byte) bool {
	if s.Peek() != c {
		s.expected(strconv.QuoteRune(rune(c)))
		return false
	}
	s.pos++
	return true
}

// Array runs a loop's body once for each element, which the body must read.
func (s *Scanner) Array() func(func() bool) {
	return func(yield func() bool) { s.members('[', ']', yield) }
}

// Object yields each key of an object. The loop's body must read the value.
func (s *Scanner) Object() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		s.members('{', '}', func() bool {
			key := s.Bytes()
			return s.expect(':') && yield(key)
		})
	}
}

func (s *Scanner) members(opener, closer byte, each func() bool) {
	if s.depth++; s.depth > maxDepth {
		s.expected("less nesting")
	}
	s.expect(opener)
	for first := true; s.err == nil && s.Peek() != closer; first = false {
		if !first && !s.expect(',') || !each() {
			return
		}
	}
	s.expect(closer)
	s.depth--
}

// Literal reads a number or a word, such as true or NaN, without checking it.
func (s *Scanner) Literal() []byte {
	s.Peek()
	end := s.pos
	for ; end < len(s.src); end++ {
		if c := s.src[end]; c <= ' ' || c == ',' || c == ']' || c == '}' || c == '[' || c == '{' || c == '"' {
			break
		}
	}
	literal := s.src[s.pos:end]
	if s.pos = end; len(literal) == 0 {
		s.expected("a number")
	}
	return literal
}

// Int reads an integer.
func (s *Scanner) Int() int64 {
	n, err := strconv.ParseInt(string(s.Literal()), 10, 64)
	if err != nil {
		s.Fail(err)
	}
	return n
}

// Bytes reads a string. The result may share the source's memory.
func (s *Scanner) Bytes() []byte {
	if !s.expect('"') {
		return nil
	}
	start, escaped := s.pos, false
	for ; s.pos < len(s.src); s.pos++ {
		switch s.src[s.pos] {
		case '\\':
			escaped = true
			s.pos++
		case '"':
			text := s.src[start:s.pos]
			s.pos++
			if escaped {
				if text = unescape(text); text == nil {
					s.expected("valid escapes in the string before")
				}
			}
			return text
		}
	}
	s.expected("the end of a string")
	return nil
}

// Null reads the next value if it is null, and reports whether it was.
func (s *Scanner) Null() bool {
	if s.Peek() != 'n' || !bytes.HasPrefix(s.src[s.pos:], []byte("null")) {
		return false
	}
	s.pos += len("null")
	return true
}

// Skip reads any value and returns its source.
func (s *Scanner) Skip() []byte {
	first := s.Peek()
	start := s.pos
	switch first {
	case '{':
		for range s.Object() {
			s.Skip()
		}
	case '[':
		for range s.Array() {
			s.Skip()
		}
	case '"':
		s.Bytes()
	default:
		s.Literal()
	}
	return s.src[start:s.pos]
}

// Map reads an object. See Value for the types of its values.
func (s *Scanner) Map() map[string]any {
	m := map[string]any{}
	for key := range s.Object() {
		m[string(key)] = s.Value()
	}
	return m
}

// Value reads any value, as a map[string]any, []any, string, bool or nil, or as
// the first of int64, uint64 and float64 that holds it.
func (s *Scanner) Value() any {
	switch s.Peek() {
	case '{':
		return s.Map()
	case '[':
		values := []any{}
		for range s.Array() {
			values = append(values, s.Value())
		}
		return values
	case '"':
		return string(s.Bytes())
	}
	literal := string(s.Literal())
	switch literal {
	case "null":
		return nil
	case "true", "false":
		return literal == "true"
	}
	if n, err := strconv.ParseInt(literal, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(literal, 10, 64); err == nil {
		return n
	}
	f, err := strconv.ParseFloat(literal, 64)
	if err != nil {
		s.expected("a value")
	}
	return f
}
