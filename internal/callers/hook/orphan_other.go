//go:build !unix

package hook

import "os"

// hasNoReader always reports false here. On Unix it reports whether the other end of a pipe or a socket is closed, by
// which the hook learns that the coding agent which started it has gone.
func hasNoReader(*os.File) bool { return false }
