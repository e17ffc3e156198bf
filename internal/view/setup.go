package view

import (
	"regexp"
	"strings"

	"github.com/berth-gateway/berth/internal/console"
	"github.com/berth-gateway/berth/internal/doctor"
	"github.com/berth-gateway/berth/internal/scaffold"
)

// Scaffolded writes what `berth init` did, and what to do next.
func Scaffolded(c *console.Console, dir string, r scaffold.Result) {
	for _, path := range r.Written {
		c.Linef("Wrote %s", path)
	}
	for _, path := range r.Kept {
		c.Linef("Kept %s, which was there already", path)
	}
	c.Linef(`
Next:
  cd %s
  berth runtime install --if-missing
  berth serve

Then, from another terminal in that folder:
  berth infer iris iris.json
  berth ps`, shellWord(dir))
}

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

var levelStyles = map[doctor.Level]console.Style{doctor.OK: console.Green, doctor.Warning: console.Yellow, doctor.Failure: console.Red}

// Findings writes what `berth doctor` found, with each fix on a line of its own.
func Findings(c *console.Console, r doctor.Report) {
	t := c.Table()
	for _, f := range r.Findings {
		first, rest, _ := strings.Cut(f.Message, "\n")
		t.Row(levelStyles[f.Level].Of(string(f.Level)), f.Check, first)
		for line := range strings.Lines(rest) {
			t.Row("", "", line)
		}
		if f.Fix != "" {
			t.Row("", "", console.Bold.Of("fix: "+f.Fix))
		}
	}
	t.Flush()
}
