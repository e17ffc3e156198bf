package main

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func runDevices(t *testing.T, args ...string) (string, error) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("ZE_AFFINITY_MASK", "")
	var out strings.Builder
	cmd := devicesCommand()
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func TestDevicesJSONHasEveryPromisedField(t *testing.T) {
	root := t.TempDir()
	uevent := &fstest.MapFile{Data: []byte("DRIVER=xe\nPCI_ID=8086:E20B\nPCI_SLOT_NAME=0000:09:00.0\n")}
	if err := os.CopyFS(root, fstest.MapFS{"sys/class/drm/card1/device/uevent": uevent}); err != nil {
		t.Fatal(err)
	}
	out, err := runDevices(t, "--root", root, "--json")
	var got struct{ Devices []map[string]any }
	if err != nil || json.Unmarshal([]byte(out), &got) != nil || len(got.Devices) != 1 {
		t.Fatalf("want one device, got %v:\n%s", err, out)
	}
	for key, want := range map[string]any{
		"id": "intel-0000:09:00.0", "vendor": "intel", "library": "oneapi", "name": "", "compute": "",
		"pci": "0000:09:00.0", "total_bytes": nil, "free_bytes": nil,
	} {
		if value, present := got.Devices[0][key]; !present || value != want {
			t.Errorf("%s = %v (present: %t), want %v", key, value, present, want)
		}
	}
}

func TestDevicesRefusesAMissingRoot(t *testing.T) {
	if _, err := runDevices(t, "--root", filepath.Join(t.TempDir(), "typo")); err == nil || !strings.Contains(err.Error(), "--root") {
		t.Errorf("got %v, want an error that names --root", err)
	}
}
