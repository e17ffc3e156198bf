package jsonwire

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

// floats makes numbers comparable with those of encoding/json.
func floats(v any) any {
	switch v := v.(type) {
	case int64:
		return float64(v)
	case uint64:
		return float64(v)
	case []any:
		for i := range v {
			v[i] = floats(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = floats(v[key])
		}
	}
	return v
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	f.Add(` {"a": [1, -2.5e3, true, null, {}], "\u00e9\ud83d\ude00\ud83d\n\/": 18446744073709551615} `)
	f.Add(`["\`)
	f.Fuzz(func(t *testing.T, text string) {
		s := NewScanner([]byte(text))
		got := s.Value()
		var want any
		if json.Unmarshal([]byte(text), &want) != nil || !utf8.ValidString(text) || strings.Count(text, "[")+strings.Count(text, "{") > maxDepth {
			return
		}
		if diff := cmp.Diff(want, floats(got)); diff != "" || s.End() != nil {
			t.Errorf("%v\n%s", s.End(), diff)
		}
	})
}

func TestInvalidJSON(t *testing.T) {
	for _, text := range []string{``, `{`, `[1,]`, `[1 2]`, `{"a"}`, `{"a":1,}`, `{a:1}`, `"\x"`, `"\u12"`, `"a\`, `nul`, `{} {}`, "[\x00]"} {
		s := NewScanner([]byte(text))
		if v := s.Value(); s.End() == nil {
			t.Errorf("%q gave %v", text, v)
		}
	}
}
