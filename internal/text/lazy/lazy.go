// Package lazy puts off compiling a regular expression until it is first used. A coding agent starts mastbot as a hook
// before and after each of its calls, and that start must not pay for patterns that only the bot needs.
package lazy

import (
	"regexp"
	"sync"
)

// Pattern returns a compiled regular expression. It is safe for concurrent use.
type Pattern func() *regexp.Regexp

// Regexp is regexp.MustCompile, done on the first call of the result.
func Regexp(expression string) Pattern {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
