//go:build !unix

package hook

import "os"

// hasNoReader cannot tell here.
func hasNoReader(*os.File) bool { return false }
