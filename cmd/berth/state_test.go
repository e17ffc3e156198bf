package main

import (
	"io"
	"os"
	"strings"
	"testing"
)

func TestExportRefusesAFolderWithNoStateAndLeavesIt(t *testing.T) {
	dir := t.TempDir()
	cmd := stateCommand()
	cmd.SetArgs([]string{"export", "--state", dir})
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), "there is no state") {
		t.Errorf("got %v", err)
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Errorf("the folder now holds %v (%v)", files, err)
	}
}
