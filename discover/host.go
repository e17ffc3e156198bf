package discover

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// host is the files and the environment that sources read.
type host struct {
	root string
	env  []string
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

// The domain has up to eight digits, and AMD's OpenCL sign-extends the bus.
var pciPattern = regexp.MustCompile(`(?i)\b(?:([0-9a-f]{4,8}):)?(?:ffffff)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f])\b`)

// parsePCI finds a PCI address in text, and spells it as sysfs does.
func parsePCI(text string) string {
	m := pciPattern.FindStringSubmatch(text)
	if m == nil {
		return ""
	}
	domain, _ := strconv.ParseUint(cmp.Or(m[1], "0"), 16, 32)
	return fmt.Sprintf("%04x:%s", domain, strings.ToLower(m[2]))
}
