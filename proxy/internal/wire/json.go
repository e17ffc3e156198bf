package wire

import (
	"bufio"
	"encoding/json"
	"io"
	"strconv"
)

// JSONParams reads the parameters of the JSON request at the start of r. In a
// flat request, as the generate routes take, they may also stand at the top.
//
// It holds only a few KiB whatever the size of the request, and takes the bare
// NaN and Infinity that Triton takes and encoding/json does not.
func JSONParams(r io.Reader, flat bool) Params {
	s := scanner{reader: bufio.NewReader(r)}
	parameter := func(key string) { s.params.set(key, s.value()) }
	s.object(func(key string) {
		switch {
		case key == "parameters":
			s.object(parameter)
		case flat:
			parameter(key)
		default:
			s.value()
		}
	})
	return s.params
}

type scanner struct {
	reader *bufio.Reader
	text   []byte
	params Params
}

// peek returns the next byte that is not space, or 0 at the end.
func (s *scanner) peek() byte {
	for {
		switch c, err := s.reader.ReadByte(); {
		case err != nil:
			return 0
		case c != ' ' && c != '\t' && c != '\n' && c != '\r':
			_ = s.reader.UnreadByte() // cannot fail after a read
			return c
		}
	}
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	_, _ = s.reader.Discard(1) // peek has buffered it
	return true
}

// object calls member for each key, to read its value. Any other value is skipped.
func (s *scanner) object(member func(key string)) {
	if !s.accept('{') {
		s.value()
		return
	}
	for s.accept('"') {
		key := s.string()
		if !s.accept(':') {
			return
		}
		member(key)
		s.accept(',')
	}
	s.accept('}')
}

// value reads one value, and returns it if it is a bool, a uint64 or a string.
func (s *scanner) value() any {
	switch {
	case s.accept('"'):
		return s.string()
	case s.accept('{'), s.accept('['):
		s.skipNested()
		return nil
	}
	s.text = s.text[:0]
	for c := s.peek(); c != 0 && c != ',' && c != '}' && len(s.text) < maxText; c = s.peek() {
		s.accept(c)
		s.text = append(s.text, c)
	}
	if n, err := strconv.ParseUint(string(s.text), 10, 64); err == nil {
		return n
	}
	return string(s.text) == "true"
}

// skipNested skips to the end of an object or array that has been opened.
func (s *scanner) skipNested() {
	for depth := 1; depth > 0; {
		s.skipScalars()
		switch c, err := s.reader.ReadByte(); {
		case err != nil:
			return
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case c == '"':
			if s.string() == regionKey {
				s.params.SharedMemory = true
			}
		}
	}
}

// structural marks the bytes that skipNested acts on.
var structural = [256]bool{'{': true, '}': true, '[': true, ']': true, '"': true}

// skipScalars skips the buffered bytes up to the next structural one. A tensor is mostly these.
func (s *scanner) skipScalars() {
	buffered, _ := s.reader.Peek(s.reader.Buffered())
	n := 0
	for n < len(buffered) && !structural[buffered[n]] {
		n++
	}
	_, _ = s.reader.Discard(n)
}

// string reads the rest of a string that has been opened. A very long one is cut short.
func (s *scanner) string() string {
	s.text = s.text[:0]
	escaped, hasEscapes := false, false
	for {
		c, err := s.reader.ReadByte()
		if err != nil || c == '"' && !escaped {
			break
		}
		escaped = c == '\\' && !escaped
		hasEscapes = hasEscapes || escaped
		if len(s.text) < maxText {
			s.text = append(s.text, c)
		}
	}
	text := string(s.text)
	if hasEscapes {
		_ = json.Unmarshal([]byte(`"`+text+`"`), &text) // a bad escape leaves the text as it came
	}
	return text
}
