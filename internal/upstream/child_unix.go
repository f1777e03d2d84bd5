//go:build unix

package upstream

import (
	"os"
	"os/exec"
	"syscall"
)

// shieldFromCtrlC makes an MCP server's process start in a process group of its own. A terminal's Ctrl-C then does not
// reach it, so a running call can finish.
func shieldFromCtrlC(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// kill ends an MCP server's process, and whatever it launched. The negative ID names its whole process group, so the
// process must have been started with shieldFromCtrlC.
func kill(child *os.Process) { _ = syscall.Kill(-child.Pid, syscall.SIGKILL) }
