//go:build unix

package upstream

import (
	"os"
	"os/exec"
	"syscall"
)

// detach keeps a terminal's Ctrl-C from the child, so that a running call can finish.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// kill ends a detached child, and whatever it launched.
func kill(child *os.Process) { _ = syscall.Kill(-child.Pid, syscall.SIGKILL) }
