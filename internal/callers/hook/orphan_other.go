//go:build !unix

package hook

import "os"

// hasNoReader always reports false, since the check is made only on Unix.
func hasNoReader(*os.File) bool { return false }
