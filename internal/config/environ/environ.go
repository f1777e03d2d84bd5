// Package environ reads secrets from the environment, and turns stop signals into a context. On Linux it also
// hides those secrets from other processes. Start with [ValueOrFile] and [Shield].
package environ

import (
	"fmt"
	"os"
	"strings"
)

// ValueOrFile returns a variable's value, or else the content of the file that NAME_FILE names. It trims outer white
// space, and a file's byte order mark. It returns "" if neither variable is set, and an error if both are or the
// file cannot be read.
func ValueOrFile(name string) (string, error) {
	value := os.Getenv(name)
	path := strings.TrimSpace(os.Getenv(name + "_FILE"))
	switch {
	case path == "": // there is no file, so the variable's own value holds
	case value != "":
		return "", fmt.Errorf("both %s and %[1]s_FILE are set; keep one", name)
	default:
		text, err := os.ReadFile(path)
		if err != nil {
			return "", fmt.Errorf("%s_FILE: %w", name, err)
		}
		value = strings.TrimPrefix(string(text), "\ufeff")
	}
	return strings.TrimSpace(value), nil
}
