package discover

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	maxOutput = 16 * mib // nvidia-smi's XML takes 66 KB for each board
	maxQuote  = 400      // characters of a tool's output in an error
)

// output is what one run of a tool left. Tools print data and fail, or complain
// and succeed, so stdout is worth parsing whatever err is.
type output struct {
	stdout, stderr string
	err            error
}

// run starts a tool from PATH, or from its vendor's usual directories, which a
// service's PATH tends to lack.
func (h *host) run(ctx context.Context, tool string, args ...string) output {
	path, ok := h.findTool(tool)
	if !ok {
		return output{err: errAbsent}
	}
	var stdout, stderr cappedBuffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = h.env, &stdout, &stderr
	cmd.WaitDelay = 100 * time.Millisecond // for a child that outlives the tool and holds its pipes
	killWithChildren(cmd)

	err := cmd.Run()
	switch {
	case errors.Is(err, exec.ErrWaitDelay):
		err = nil
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	text := decode(stdout.data.Bytes())
	if state := cmd.ProcessState; state != nil && !state.Exited() {
		// A tool that was cut off may have printed half a number.
		text = text[:strings.LastIndexByte(text, '\n')+1]
	}
	return output{text, decode(stderr.data.Bytes()), err}
}

func (h *host) findTool(tool string) (string, bool) {
	dirs := filepath.SplitList(h.getenv("PATH"))
	if h.root == "" {
		dirs = append(dirs, "/usr/lib/wsl/lib", "/usr/local/nvidia/bin", "/opt/rocm/bin")
	}
	for _, dir := range dirs {
		if dir == "" || dir == "." {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, tool)); err == nil {
			return path, true
		}
	}
	return "", false
}

// failure is the error for a run that gave nothing usable, in the tool's words.
func (o output) failure() error {
	words := quote(o.stdout + "\n" + o.stderr)
	switch {
	case o.err != nil && words != "":
		return fmt.Errorf("%s (%w)", words, o.err)
	case o.err != nil:
		return o.err
	case words != "":
		return fmt.Errorf("unexpected output: %s", words)
	}
	return errors.New("printed nothing")
}

// partial is the error, if any, for a run that gave something usable.
func (o output) partial() error {
	if words := quote(o.stderr); o.err != nil && words != "" {
		return fmt.Errorf("%s (%w)", words, o.err)
	}
	return o.err
}

// quote puts text on one line of bounded length. It keeps both ends, since a
// Python traceback ends with its cause.
func quote(text string) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) <= maxQuote {
		return string(runes)
	}
	return string(runes[:maxQuote/2]) + " ... " + string(runes[len(runes)-maxQuote/2:])
}

// cappedBuffer drops what comes after maxOutput bytes.
type cappedBuffer struct{ data bytes.Buffer }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	b.data.Write(p[:min(len(p), maxOutput-b.data.Len())])
	return len(p), nil
}
