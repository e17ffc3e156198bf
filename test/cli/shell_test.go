//go:build linux

package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
)

// shell runs commands beside one Berth, with BERTH_URL and BERTH_KEY set for it.
type shell struct {
	*testing.T
	berth *rig.Berth
}

func (s shell) story(name string, tell func(shell)) {
	s.Run(name, func(t *testing.T) { tell(shell{t, s.berth}) })
}

// awaitDevices waits for every server, since Berth is ready with the first.
func (s shell) awaitDevices() {
	rig.Eventually(s, "every server", func() bool {
		return !slices.ContainsFunc(s.berth.Devices(), func(d api.Device) bool { return d.Health != api.Healthy })
	})
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := s.berth.Command(args...)
	cmd.Env = append(cmd.Env, "BERTH_URL="+s.berth.URL, "BERTH_KEY="+s.berth.Key, "TERM=xterm", "NO_COLOR=")
	return cmd
}

// output is what a command printed.
type output struct {
	*testing.T
	stdout, stderr string
}

// exits runs a command, which must end with the code.
func (s shell) exits(code int, args ...string) output {
	s.Helper()
	var stdout, stderr strings.Builder
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // the code tells
	o := output{s.T, stdout.String(), stderr.String()}
	s.Logf("$ berth %s\n%.3000s%s", strings.Join(args, " "), o.stdout, o.stderr)
	if got := cmd.ProcessState.ExitCode(); got != code {
		s.Fatalf("the exit code is %d, want %d", got, code)
	}
	if strings.Contains(o.stdout+o.stderr, "\x1b") {
		s.Error("an escape code went into a pipe")
	}
	return o
}

func (s shell) ok(args ...string) output { s.Helper(); return s.exits(0, args...) }

func match(t *testing.T, text string, patterns []string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("nothing matches %s", pattern)
		}
	}
}

func (o output) prints(patterns ...string) output {
	o.Helper()
	match(o.T, o.stdout, patterns)
	return o
}
func (o output) warns(patterns ...string) output {
	o.Helper()
	match(o.T, o.stderr, patterns)
	return o
}

func (o output) decode(into any) {
	o.Helper()
	if err := json.Unmarshal([]byte(o.stdout), into); err != nil {
		o.Fatal(err)
	}
}

// job is a command that runs in the background.
type job struct {
	*testing.T
	cmd     *exec.Cmd
	copying sync.WaitGroup

	mu   sync.Mutex
	text bytes.Buffer
}

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *job) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

// start runs a command with its output on a terminal, or else in a pipe.
func (s shell) start(onTerminal bool, args ...string) *job {
	reader, writer, err := os.Pipe()
	if onTerminal {
		reader.Close()
		writer.Close()
		reader, writer, err = terminal()
	}
	j := &job{T: s.T, cmd: s.command(args...)}
	if j.cmd.Stdout, j.cmd.Stderr = writer, writer; err == nil {
		err = j.cmd.Start()
	}
	if err != nil {
		s.Fatal(err)
	}
	writer.Close()
	j.copying.Go(func() { _, _ = io.Copy(j, reader) }) // a terminal ends with an error
	s.Cleanup(func() {
		_ = j.cmd.Process.Kill() // if it still runs
		reader.Close()
		s.Logf("$ berth %s\n%.3000q", strings.Join(args, " "), j.String())
	})
	return j
}

func terminal() (outer, inner *os.File, err error) {
	if outer, err = os.OpenFile("/dev/ptmx", os.O_RDWR, 0); err != nil {
		return nil, nil, err
	}
	if err := unix.IoctlSetPointerInt(int(outer.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		return nil, nil, err
	}
	number, err := unix.IoctlGetInt(int(outer.Fd()), unix.TIOCGPTN)
	if err != nil {
		return nil, nil, err
	}
	inner, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	return outer, inner, err
}

func (j *job) awaits(pattern string) {
	j.Helper()
	rig.Eventually(j.T, pattern, func() bool { return regexp.MustCompile(pattern).MatchString(j.String()) })
}

func (j *job) interrupt(code int) {
	j.Helper()
	_ = j.cmd.Process.Signal(os.Interrupt) // the code tells if it had ended
	_ = j.cmd.Wait()
	if j.copying.Wait(); j.cmd.ProcessState.ExitCode() != code {
		j.Errorf("it ended with %v, want %d", j.cmd.ProcessState, code)
	}
}
