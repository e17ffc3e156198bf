package configtree

import (
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// textParser reads the protobuf text format.
type textParser struct {
	src string
	pos int
}

func parseText(src string) (node, *Problem) {
	p := textParser{src: src}
	root := node{kind: object}
	for p.skipSpace(); p.pos < len(src); p.skipSpace() {
		field, err := p.field(0)
		if err != nil {
			return root, err
		}
		root.children = append(root.children, field)
	}
	return root, nil
}

func (p *textParser) field(depth int) (node, *Problem) {
	start := p.pos
	name := p.word()
	if !isIdentifier(name) {
		p.pos = start
		return node{}, p.unexpected("a field name")
	}
	colon := p.accept(":")
	if !colon && !p.at("{<[") {
		return node{}, p.unexpected(`":" or "{" after ` + name)
	}
	value, err := p.value(name, depth)
	if err == nil && !colon && value.kind == list && len(value.children) > 0 && value.children[0].kind != object {
		err = problemf(value.offset, `expected ":" after %s`, name)
	}
	value.name, value.nameOffset = name, start
	p.accept(",;")
	return value, err
}

func (p *textParser) value(field string, depth int) (node, *Problem) {
	switch {
	case depth > maxDepth:
		return node{}, problemf(p.pos, "nested more than %d deep", maxDepth)
	case p.at("{"):
		return p.object("}", depth+1)
	case p.at("<"):
		return p.object(">", depth+1)
	case p.at("["):
		return p.list(field, depth+1)
	case p.at(`"'`):
		return p.quoted()
	}
	n := node{kind: word, offset: p.pos}
	if p.accept("-") {
		n.text = "-"
		p.skipSpace()
	}
	text := p.word()
	if text == "" {
		return n, p.unexpected("a value for " + field)
	}
	n.text += text
	return n, nil
}

func (p *textParser) object(closer string, depth int) (node, *Problem) {
	n := node{kind: object, offset: p.pos}
	for p.pos++; !p.accept(closer); {
		if p.pos == len(p.src) {
			return n, problemf(n.offset, "this block is never closed: add %q", closer)
		}
		field, err := p.field(depth)
		if err != nil {
			return n, err
		}
		n.children = append(n.children, field)
	}
	return n, nil
}

func (p *textParser) list(field string, depth int) (node, *Problem) {
	n := node{kind: list, offset: p.pos}
	for p.pos++; !p.accept("]"); {
		if len(n.children) > 0 && !p.accept(",") {
			return n, p.unexpected(`"," or "]" in ` + field)
		}
		element, err := p.value(field, depth)
		if err != nil {
			return n, err
		}
		n.children = append(n.children, element)
	}
	return n, nil
}

// quoted reads adjacent string literals as one.
func (p *textParser) quoted() (node, *Problem) {
	n := node{kind: quoted, offset: p.pos}
	var text []byte
	for p.at(`"'`) {
		start, quote := p.pos, p.src[p.pos]
		for p.pos++; p.pos < len(p.src) && p.src[p.pos] != quote && p.src[p.pos] != '\n'; p.pos++ {
			if p.src[p.pos] == '\\' {
				p.pos++
			}
		}
		if p.pos >= len(p.src) || p.src[p.pos] != quote {
			return n, problemf(start, "this string is not closed on its line")
		}
		p.pos++
		if !utf8.ValidString(p.src[start:p.pos]) {
			return n, notUTF8(start)
		}
		var unescaped wrapperspb.BytesValue
		if prototext.Unmarshal([]byte("value:"+p.src[start:p.pos]), &unescaped) != nil {
			return n, problemf(start, `this string has an invalid escape or character: write a backslash as \\`)
		}
		text = append(text, unescaped.Value...)
	}
	if !utf8.Valid(text) {
		return n, problemf(n.offset, "the escapes in this string do not make valid UTF-8")
	}
	n.text = string(text)
	return n, nil
}

// word reads an identifier or an unsigned number.
func (p *textParser) word() string {
	start := p.pos
	for ; p.pos < len(p.src); p.pos++ {
		c := p.src[p.pos]
		exponentSign := (c == '+' || c == '-') && p.pos > start && p.src[p.pos-1]|0x20 == 'e' && !isLetter(p.src[start])
		if !isLetter(c) && !isDigit(c) && c != '.' && !exponentSign {
			break
		}
	}
	return p.src[start:p.pos]
}

func (p *textParser) skipSpace() {
	for comment := false; p.pos < len(p.src); p.pos++ {
		c := p.src[p.pos]
		comment = c == '#' || comment && c != '\n'
		if !comment && strings.IndexByte(" \t\r\n\v\f", c) < 0 {
			return
		}
	}
}

// at reports whether the next token is one of the characters.
func (p *textParser) at(chars string) bool {
	p.skipSpace()
	return p.pos < len(p.src) && strings.IndexByte(chars, p.src[p.pos]) >= 0
}

func (p *textParser) accept(chars string) bool {
	ok := p.at(chars)
	if ok {
		p.pos++
	}
	return ok
}

func (p *textParser) unexpected(want string) *Problem {
	rest := p.src[p.pos:]
	if rest == "" {
		return problemf(p.pos, "expected %s, found the end of the file", want)
	}
	line, _, _ := strings.Cut(rest, "\n")
	if end := strings.IndexByte(line, '}'); end > 0 && strings.HasPrefix(line, "${") {
		return problemf(p.pos, "expected %s, found the placeholder %s: fill in the template", want, line[:end+1])
	}
	r, _ := utf8.DecodeRuneInString(rest)
	return problemf(p.pos, "expected %s, found %q", want, r)
}

func isLetter(c byte) bool { return c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

func isIdentifier(word string) bool {
	return word != "" && isLetter(word[0]) && !strings.Contains(word, ".")
}
