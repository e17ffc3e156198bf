package discover

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
)

// A warning such as "[WARN] ..." starts with a bracket too, so look further.
var jsonStart = regexp.MustCompile(`(?m)^[ \t]*(\{\s*["}]|\[\s*[{\]])`)

// node is a JSON value of no fixed shape: the tools change a field's type from
// release to release, and put a string wherever they fail to read one.
type node struct{ value any }

// parseJSON reads the JSON in a tool's output, ignoring text before and after.
func parseJSON(text string) (root node, ok bool) {
	at := jsonStart.FindStringIndex(text)
	if at == nil {
		return node{}, false
	}
	dec := json.NewDecoder(strings.NewReader(text[at[0]:]))
	dec.UseNumber()
	err := dec.Decode(&root.value)
	return root, err == nil
}

// get follows a path of keys. What is missing is the empty node.
func (n node) get(path ...string) node {
	for _, key := range path {
		object, _ := n.value.(map[string]any)
		n = node{object[key]}
	}
	return n
}

func (n node) has(key string) bool {
	_, ok := n.fields()[key]
	return ok
}

func (n node) fields() map[string]any {
	object, _ := n.value.(map[string]any)
	return object
}

func (n node) items() []node {
	array, _ := n.value.([]any)
	items := make([]node, len(array))
	for i, value := range array {
		items[i] = node{value}
	}
	return items
}

// text returns a scalar as text, and nothing for a placeholder.
func (n node) text() string {
	switch v := n.value.(type) {
	case string:
		return stated(v)
	case json.Number:
		return v.String()
	case bool:
		return strconv.FormatBool(v)
	}
	return ""
}

// size reads 12, "12", "12 MB" or {"value": 12, "unit": "MB"}.
func (n node) size(unit int64) Size {
	if n.has("value") {
		return parseSize(n.get("value").text()+" "+n.get("unit").text(), unit)
	}
	return parseSize(n.text(), unit)
}
