package wire

import (
	"strings"
	"testing"
	"testing/iotest"
)

func TestOnlyRealNestingIsTooDeep(t *testing.T) {
	full := strings.Repeat(`{"a":[`, MaxDepth/2)
	for name, c := range map[string]struct {
		text string
		want bool
	}{
		"at the limit":               {full, false},
		"past it":                    {full + "[]", true},
		"many rows":                  {"[" + strings.Repeat("[1],", 2*MaxDepth), false},
		"brackets in a string":       {full + `"\"[{"`, false},
		"closers in a string":        {full + `"]]}}",[`, true},
		"after an escaped backslash": {full + `"\\",[`, true},
	} {
		if got := TooDeep(iotest.OneByteReader(strings.NewReader(c.text))); got != c.want || got && SurelyShallow([]byte(c.text)) {
			t.Errorf("%s: too deep is %v, and surely shallow %v", name, got, SurelyShallow([]byte(c.text)))
		}
	}
}
