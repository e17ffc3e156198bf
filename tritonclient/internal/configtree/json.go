package configtree

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// jsonParser walks valid JSON, noting where each value starts.
type jsonParser struct {
	src string
	dec *json.Decoder
}

func parseJSON(src string) (node, *Problem) {
	// Unmarshal places syntax errors exactly, which the token reader does not.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(src), new(json.RawMessage))); ok {
		return node{}, problemf(max(int(syntax.Offset)-1, 0), "invalid JSON: %v", syntax)
	}
	p := jsonParser{src, json.NewDecoder(strings.NewReader(src))}
	p.dec.UseNumber()
	return p.value(0)
}

func (p jsonParser) value(depth int) (node, *Problem) {
	rest := strings.TrimLeft(p.src[p.dec.InputOffset():], " \t\r\n,:")
	n := node{offset: len(p.src) - len(rest)}
	if depth > maxDepth {
		return n, problemf(n.offset, "nested more than %d deep", maxDepth)
	}
	token, err := p.dec.Token()
	if err != nil {
		return n, problemf(n.offset, "invalid JSON: %v", err)
	}
	switch token := token.(type) {
	case json.Delim:
		n.kind = list
		if token == '{' {
			n.kind = object
		}
		return p.children(n, depth+1)
	case string:
		if !utf8.ValidString(p.src[n.offset:p.dec.InputOffset()]) { // the decoder would replace the bytes
			return n, notUTF8(n.offset)
		}
		n.kind, n.text = quoted, token
	case nil:
		n.text = "null"
	default:
		n.text = fmt.Sprint(token)
	}
	return n, nil
}

func (p jsonParser) children(n node, depth int) (node, *Problem) {
	for p.dec.More() {
		var key node
		child, err := p.value(depth)
		if err == nil && n.kind == object {
			key = child
			child, err = p.value(depth)
		}
		if err != nil {
			return n, err
		}
		child.name, child.nameOffset = key.text, key.offset
		n.children = append(n.children, child)
	}
	if _, err := p.dec.Token(); err != nil {
		return n, problemf(n.offset, "invalid JSON: %v", err)
	}
	return n, nil
}
