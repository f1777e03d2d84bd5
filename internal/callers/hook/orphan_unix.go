//go:build unix

package hook

import (
	"os"

	"golang.org/x/sys/unix"
)

// hasNoReader reports whether a file is a pipe or a socket whose other end is closed. The hook asks this of its
// standard output, to learn that the coding agent which started it has gone.
func hasNoReader(out *os.File) bool {
	const doNotWait = 0 // the poll's timeout
	polled := []unix.PollFd{{Fd: int32(out.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(polled, doNotWait)
	return err == nil && polled[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
