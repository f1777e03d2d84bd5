//go:build !unix

package mcptools

import (
	"os"
	"os/exec"
)

func detach(*exec.Cmd) {}

func kill(child *os.Process) { _ = child.Kill() }
