package discover

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// host is the files and the environment that sources read.
type host struct {
	root     string
	env      []string
	gpuNodes atomic.Bool // whether NUMA nodes without processors are GPU memory
}

// lookupEnv follows os/exec, where the last setting of a key wins.
func (h *host) lookupEnv(key string) (string, bool) {
	for _, setting := range slices.Backward(h.env) {
		k, value, _ := strings.Cut(setting, "=")
		if k == key || runtime.GOOS == "windows" && strings.EqualFold(k, key) {
			return value, true
		}
	}
	return "", false
}

func (h *host) getenv(key string) string {
	value, _ := h.lookupEnv(key)
	return value
}

// hasProc reports whether /proc and /sys are the way to learn about the host.
func (h *host) hasProc() bool { return runtime.GOOS == "linux" || h.root != "" }

// onWindowsDriver reports whether Windows manages the GPUs' memory, as it does
// under WSL. It pages memory in and out, and keeps each process's share to itself.
func (h *host) onWindowsDriver() bool { return runtime.GOOS == "windows" || h.exists("/dev/dxg") }

// unlessLeftOut drops errors for files that a partial copy under Root lacks.
func (h *host) unlessLeftOut(err error) error {
	return errors.Join(slices.DeleteFunc(flatten(err), func(err error) bool {
		return h.root != "" && errors.Is(err, fs.ErrNotExist)
	})...)
}

func (h *host) path(name string) string { return filepath.Join(h.root, name) }

func (h *host) exists(name string) bool {
	_, err := os.Stat(h.path(name))
	return err == nil
}

// readFile returns a file's text, trimmed. Copies of sysfs files are often
// padded with NULs to the page size that the kernel claims for them.
func (h *host) readFile(name string) (string, error) {
	data, err := os.ReadFile(h.path(name))
	return strings.Trim(decode(data), " \t\r\n\x00"), err
}

// read is readFile for a file that may well be missing.
func (h *host) read(name string) string {
	text, _ := h.readFile(name)
	return text
}

// numbered returns each N, ascending, for which dir has an entry prefix+N.
func (h *host) numbered(dir, prefix string) ([]int, error) {
	entries, err := os.ReadDir(h.path(dir))
	var numbers []int
	for _, e := range entries {
		digits, ok := strings.CutPrefix(e.Name(), prefix)
		if n, err := strconv.Atoi(digits); ok && err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// glob matches a pattern under dir, whose own name is taken literally.
func glob(dir, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(dir), pattern)
	for i, name := range matches {
		matches[i] = filepath.Join(dir, name)
	}
	return matches
}

// decode turns bytes into text, by their byte order mark if they have one.
func decode(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text)
}

// keyValues reads lines of a key, a separator and a value.
func keyValues(text, separator string) map[string]string {
	values := make(map[string]string)
	for line := range strings.Lines(text) {
		if key, value, ok := strings.Cut(line, separator); ok {
			values[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return values
}

// stated returns text, or nothing if it is a tool's placeholder for a value.
func stated(text string) string {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") || strings.HasPrefix(text, "<") {
		return ""
	}
	switch strings.ToLower(text) {
	case "n/a", "unknown", "unknown error", "not supported", "insufficient permissions", "function not found":
		return ""
	}
	return text
}
