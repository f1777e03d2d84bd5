//go:build unix

package rig

import (
	"errors"
	"syscall"
)

// Freeze stops the process, and returns once all of its threads have stopped. SIGCONT lets it go on.
// It has nothing to do with the freeze that holds back the bot's changes.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	// A busy process may run on for a while after the signal is sent. With WUNTRACED, Wait4 returns once it has stopped.
	for {
		if _, err := syscall.Wait4(p.PID(), nil, syscall.WUNTRACED, nil); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
