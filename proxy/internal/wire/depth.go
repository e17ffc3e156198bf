package wire

import (
	"bytes"
	"io"
)

// MaxDepth is how deeply JSON may nest. Triton 2.51 parses by recursion, and crashes when its stack runs out.
const MaxDepth = 1000

// SurelyShallow reports, many times faster than TooDeep, that a text opens too few arrays and objects to be too deep.
func SurelyShallow(text []byte) bool {
	return len(text) <= MaxDepth || bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= MaxDepth
}

// TooDeep reports whether the JSON in r nests more than MaxDepth deep.
func TooDeep(r io.Reader) bool {
	var n nesting
	_, _ = io.Copy(&n, r) // what cannot be read, Triton cannot parse
	return n.depth > MaxDepth
}

// nesting follows the depth of the JSON that is written to it, until that is too great.
type nesting struct {
	depth           int
	quoted, escaped bool
}

func (n *nesting) Write(text []byte) (int, error) {
	for i, c := range text {
		switch {
		case n.quoted:
			n.quoted, n.escaped = c != '"' || n.escaped, c == '\\' && !n.escaped
		case !structural[c]:
		case c == '"':
			n.quoted = true
		case c == ']' || c == '}':
			n.depth = max(n.depth-1, 0)
		default:
			if n.depth++; n.depth > MaxDepth {
				return i, io.ErrShortWrite
			}
		}
	}
	return len(text), nil
}
