//go:build linux

package cluster

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
)

func TestKubernetesManifests(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(rig.Root(t), "deploy", "kubernetes")
	read := func(name string) string { return rig.ReadFile(t, dir, name) }
	validator := filepath.Join(filepath.Dir(rig.PythonWith(t, "kubernetes-validate==1.37.0\n")), "kubernetes-validate")
	validate := func(manifests string) (string, error) {
		path := filepath.Join(t.TempDir(), "manifests.yaml")
		rig.WriteFile(t, path, manifests)
		output, err := exec.Command(validator, "--strict", path).CombinedOutput()
		return string(output), err
	}
	all := read("gateway.yaml") + "---\n" + read("agent.yaml")
	if output, err := validate(all); err != nil || strings.Count(output, "passed") != strings.Count(all, "\nkind: ") {
		t.Errorf("%v\n%s", err, output)
	}
	if _, err := validate(strings.Replace(read("agent.yaml"), "livenessProbe", "livenesProbe", 1)); err == nil {
		t.Error("the schemas let a misspelt field pass")
	}

	secrets := t.TempDir()
	for _, role := range []string{"admin", "agent"} {
		rig.WriteFile(t, filepath.Join(secrets, role), role+"-secret\n")
	}
	if cfg := etcdConfig(t, strings.ReplaceAll(read("berth.yaml"), "/etc/berth-keys", secrets)); len(cfg.Endpoints) == 0 {
		t.Error("the gateways' settings name no etcd")
	}
}
