//go:build !unix

package upstream

import (
	"os"
	"os/exec"
)

func detach(*exec.Cmd) {}

func kill(child *os.Process) { _ = child.Kill() }
