//go:build linux

package chaos

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth-gateway/berth/test/rig"
)

// outerMounts names, for the test binary's second run, the mount namespace of its first.
const outerMounts = "CHAOS_OUTER_MOUNTS"

// sandboxed says that the test has a mount namespace of its own, and so may mount.
var sandboxed bool

// TestMain runs the tests again in a new mount namespace, if it can get one.
func TestMain(m *testing.M) {
	mounts, _ := os.Readlink("/proc/self/ns/mnt")
	outer, again := os.LookupEnv(outerMounts)
	if sandboxed = again && outer != mounts; !again {
		if cmd := startSandboxed(mounts); cmd != nil {
			_ = cmd.Wait() // the status tells
			os.Exit(cmd.ProcessState.ExitCode())
		}
	}
	// Orphans then fall to the test, where it can see them.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		fmt.Fprintln(os.Stderr, "become a subreaper:", err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func startSandboxed(mounts string) *exec.Cmd {
	asRoot := syscall.SysProcAttr{}
	asUser := syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	for _, attributes := range []*syscall.SysProcAttr{&asUser, &asRoot} {
		// Go also makes the mounts private, so none shows outside.
		attributes.Unshareflags, attributes.Pdeathsig = syscall.CLONE_NEWNS, syscall.SIGKILL
		cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
		cmd.Env = append(os.Environ(), outerMounts+"="+mounts)
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, attributes
		if cmd.Start() == nil {
			return cmd
		}
	}
	return nil
}

// mountTmpfs covers dir with an empty file system until the test ends.
func mountTmpfs(t *testing.T, dir, size string) {
	t.Helper()
	rig.Check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+size))
	t.Cleanup(func() { rig.Check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
}

// fill takes all the free space of the small file system that holds path.
func fill(t *testing.T, path string) {
	t.Helper()
	if err := os.WriteFile(path, make([]byte, stateDisk), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the state disk gave %v", err)
	}
}
