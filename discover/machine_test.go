//go:build unix

package discover

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// machine is a pretend host: a root directory, and a PATH of stand-in tools.
type machine struct {
	t         testing.TB
	root, bin string
	env       []string
	timeout   time.Duration
}

func newMachine(t testing.TB, env ...string) *machine {
	return &machine{t: t, root: t.TempDir(), bin: t.TempDir(), env: env, timeout: time.Minute}
}

func writeFile(t testing.TB, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// files writes pairs of a name and a text into dir.
func (m *machine) files(dir string, pairs ...string) {
	m.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		writeFile(m.t, filepath.Join(m.root, dir, pair[0]), pair[1]+"\n")
	}
}

// script installs a tool that runs the given shell commands.
func (m *machine) script(tool, commands string) {
	m.t.Helper()
	writeFile(m.t, filepath.Join(m.bin, tool+".sh"), commands)
	target, _ := filepath.Abs("testdata/tool")
	if err := os.Symlink(target, filepath.Join(m.bin, tool)); err != nil && !os.IsExist(err) {
		m.t.Fatal(err)
	}
}

// tool installs a tool from pairs of a shell pattern for its arguments and what it then prints.
func (m *machine) tool(tool string, pairs ...string) {
	m.t.Helper()
	commands := `case "$*" in` + "\n"
	for i := 0; i < len(pairs); i += 2 {
		writeFile(m.t, filepath.Join(m.bin, fmt.Sprint(tool, ".", i)), pairs[i+1])
		commands += fmt.Sprintf(`%s) cat "$0.%d";;`+"\n", strings.ReplaceAll(pairs[i], " ", `\ `), i)
	}
	m.script(tool, commands+`*) echo "unknown option" >&2; exit 2;; esac`)
}

// runs returns the arguments of each run of a tool since the last call.
func (m *machine) runs(tool string) []string {
	log := filepath.Join(m.bin, tool+".log")
	data, _ := os.ReadFile(log)
	os.Remove(log)
	return slices.Collect(strings.Lines(string(data)))
}

func (m *machine) open() *Discoverer {
	d := New(Options{Root: m.root, Env: append([]string{"PATH=" + m.bin}, m.env...), Timeout: m.timeout})
	m.t.Cleanup(func() {
		if err := d.Close(); err != nil {
			m.t.Error(err)
		}
	})
	return d
}

func (m *machine) info() SystemInfo { return m.open().SystemInfo(m.t.Context()) }

func (m *machine) ram(totalGiB, availableGiB int) {
	m.files("/proc", "meminfo", fmt.Sprintf("MemTotal: %d kB\nMemAvailable: %d kB", totalGiB*mib, availableGiB*mib))
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t testing.TB, what string, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, want) {
		t.Errorf("%s = %s, want it to contain %q", what, text, want)
	}
}

func ids(l GpuInfoList) string { return l.join(func(g GpuInfo) string { return g.ID }) }

// memories gives each device as "id free/total".
func memories(l GpuInfoList) (list []string) {
	for _, g := range l {
		list = append(list, fmt.Sprintf("%s %v/%v", g.ID, g.FreeMemory, g.TotalMemory))
	}
	return list
}

func reasons(info SystemInfo) (list []string) {
	for _, u := range info.Unsupported {
		list = append(list, u.ID+": "+u.Reason)
	}
	return list
}

func refreshed(t testing.TB, d *Discoverer) []string {
	t.Helper()
	list, err := d.RefreshFreeMemory(t.Context())
	if err != nil {
		t.Errorf("RefreshFreeMemory: %v", err)
	}
	return memories(list)
}
