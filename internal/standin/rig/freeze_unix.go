//go:build unix

package rig

import (
	"errors"
	"syscall"
)

// Freeze stops the process, and returns once all of its threads have stopped. SIGCONT lets it go on.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	// A signal is only sent at once. A busy process may run on for a while.
	for {
		if _, err := syscall.Wait4(p.PID(), nil, syscall.WUNTRACED, nil); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
