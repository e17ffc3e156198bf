//go:build linux

package rig

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-gateway/berth/internal/launch"
)

// Sizes in bytes.
const (
	MiB = 1 << 20
	GiB = 1 << 30
)

// Patience bounds every wait. It is long, so that tests hold on a loaded machine.
const Patience = 2 * time.Minute

// Long skips a test under -short, which CI passes in order to stay within its time.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("a long test; run it without -short")
	}
}

// Eventually waits until condition holds, and fails the test if it never does.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain for %s", Patience, what)
		}
	}
}

// Addr returns a loopback host:port that nobody else is given until the test ends.
func Addr(t testing.TB) string { t.Helper(); return reserve(t).Addr() }

func reserve(t testing.TB) *launch.Port {
	t.Helper()
	port := must(t, launch.ReservePort)
	t.Cleanup(port.Release)
	return port
}

// WriteFile writes a file in one step, and makes its folder if need be.
func WriteFile(t testing.TB, path, content string) {
	t.Helper()
	draft := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".draft")
	check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(draft, []byte(content), 0o644), os.Rename(draft, path)))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](t testing.TB, get func() (T, error)) T {
	t.Helper()
	value, err := get()
	check(t, err)
	return value
}

func openLog(t testing.TB, path string) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	check(t, err)
	return file
}

func readLog(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func showLog(t testing.TB, path string, lines int) {
	t.Helper()
	all := strings.Split(strings.TrimSpace(readLog(path)), "\n")
	t.Logf("the end of %s:\n%s", filepath.Base(path), strings.Join(all[max(0, len(all)-lines):], "\n"))
}

func closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
