//go:build unix

package hook

import (
	"os"

	"golang.org/x/sys/unix"
)

// hasNoReader reports whether a file is a pipe or a socket whose other end is closed.
func hasNoReader(out *os.File) bool {
	polled := []unix.PollFd{{Fd: int32(out.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(polled, 0)
	return err == nil && polled[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
