//go:build dist && linux

package dist

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
)

const module = "github.com/berth-gateway/berth"

// sh runs a script in dir, and returns what it prints. It must succeed.
func sh(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// wantPrediction does the main job with nothing but the binary.
func wantPrediction(t *testing.T, binary string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my demo")
	sh(t, t.TempDir(), `"$1" runtime install; "$1" init "$2"`, binary, dir)
	berth := rig.StartBerth(t, rig.BerthOptions{Binary: binary, Args: []string{"--config", filepath.Join(dir, "berth.yaml")}})
	rig.Mentions(t, berth.Post("/v2/models/iris/infer", sh(t, dir, "cat iris.json")).Body, `["setosa","virginica"]`)
}

func TestArchive(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my downloads")
	sh(t, rig.Root(t), `make dist VERSION=v1.2.3 DIST="$1" PLATFORMS="$2"`, dir, "linux/"+runtime.GOARCH)
	name := "berth_1.2.3_linux_" + runtime.GOARCH
	rig.Mentions(t, sh(t, dir, `sha256sum --check SHA256SUMS; tar -xzf "$1.tar.gz"`, name), name+".tar.gz: OK")

	dir = filepath.Join(dir, name)
	rig.Mentions(t, sh(t, dir, "./berth version"), "berth v1.2.3")
	rig.Mentions(t, sh(t, dir, "grep == THIRD_PARTY_LICENSES"), "google.golang.org/grpc: LICENSE")
	binary, err := elf.Open(filepath.Join(dir, "berth"))
	rig.Check(t, err)
	defer binary.Close()
	if libraries, _ := binary.ImportedLibraries(); len(libraries) > 0 {
		t.Errorf("the binary needs %v", libraries)
	}
	wantPrediction(t, filepath.Join(dir, "berth"))

	if _, err := exec.LookPath("systemd-analyze"); err == nil {
		script := `sed -i 's|/usr/local/bin/berth|/bin/true|' berth.service; systemd-analyze verify --man=no --recursive-errors=no ./berth.service`
		if complaints := sh(t, dir, script); strings.Contains(complaints, "berth.service") {
			t.Error(complaints)
		}
	}
}

// The module's URL is pointed at this repository, so Go sees only what is committed.
func TestGoInstall(t *testing.T) {
	if _, err := os.Stat(filepath.Join(rig.Root(t), ".git")); err != nil {
		t.Skip("not a git checkout")
	}
	commit := strings.TrimSpace(sh(t, rig.Root(t), "git rev-parse --short=12 HEAD"))
	dir := t.TempDir()
	t.Setenv("GOBIN", dir)
	t.Setenv("GOPRIVATE", module)
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "url.file://"+rig.Root(t)+".insteadOf")
	t.Setenv("GIT_CONFIG_VALUE_0", "https://"+module)
	t.Setenv("GIT_ALLOW_PROTOCOL", "file")
	sh(t, dir, `CGO_ENABLED=0 go install -trimpath "$1/cmd/berth@$2"`, module, commit)

	if version := sh(t, dir, "./berth version"); !strings.HasPrefix(version, "berth v") {
		t.Errorf("the version is %q", version)
	}
	wantPrediction(t, filepath.Join(dir, "berth"))
}
