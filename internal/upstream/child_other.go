//go:build !unix

package upstream

import (
	"os"
	"os/exec"
)

// shieldFromCtrlC does nothing here. On Unix, it gives an MCP server's process a process group of its own.
func shieldFromCtrlC(*exec.Cmd) {}

// kill ends an MCP server's process. Unlike on Unix, whatever that process launched goes on running.
func kill(child *os.Process) { _ = child.Kill() }
