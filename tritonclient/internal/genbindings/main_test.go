package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func TestBindingsAreAsGenerated(t *testing.T) {
	if err := exec.Command("python3", "-m", "pip", "--version").Run(); err != nil || testing.Short() {
		t.Skip("downloads NVIDIA's wheel, with pip")
	}
	const committed = "../../inference"
	read := func(dir, name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	pin := regexp.MustCompile(`go:generate .* -version (\S+) -sha256 (\S+)`).FindStringSubmatch(string(read(committed, "doc.go")))
	fresh := t.TempDir()
	if err := run(fresh, pin[1], pin[2]); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"LICENSE.txt", "model_config.pb.go", "grpc_service.pb.go", "grpc_service_grpc.pb.go"} {
		if !bytes.Equal(read(committed, name), read(fresh, name)) {
			t.Errorf("%s is stale: run go generate ./tritonclient/...", name)
		}
	}
}
