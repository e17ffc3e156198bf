package fleet

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-gateway/berth/tritonclient"
)

// importFrames are the lines of a Python traceback that are the same for every model.
var importFrames = regexp.MustCompile(`(?m)^ *<frozen importlib\..*\n`)

// tidy cuts a load's error down to what helps its reader.
func tidy(err error) error {
	if refusal, ok := errors.AsType[*tritonclient.Error](err); ok {
		refusal.Message = strings.TrimRight(importFrames.ReplaceAllString(refusal.Message, ""), "; \n")
	}
	return err
}

// withLog adds to a load's error those lines of the server's log that tell more than it does.
func withLog(err error, model, log string) error {
	lines := slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool {
		// Triton logs one cause under several prefixes. A short tail could be in the error by chance.
		if _, cause, _ := strings.Cut(line, ": "); len(cause) > 16 {
			line = cause
		}
		return line == "failed to load '"+model+"'" || strings.Contains(err.Error(), strings.TrimSpace(line))
	})
	if len(lines) == 0 {
		return err
	}
	return fmt.Errorf("%w\nTriton's log says:\n%s", err, strings.Join(lines, "\n"))
}
