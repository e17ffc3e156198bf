//go:build unix

package discover

import (
	"os/exec"
	"syscall"
)

// killWithChildren makes cancelling cmd end its children too: several of the
// tools are scripts.
func killWithChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
