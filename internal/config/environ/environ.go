// Package environ reads secrets from the environment, and keeps other processes from doing so.
package environ

import (
	"fmt"
	"os"
	"strings"
)

// Secret returns a variable's value, or else the content of the file that NAME_FILE names,
// without the spaces, line end or byte order mark that a pasted secret often has.
func Secret(name string) (string, error) {
	value, path := os.Getenv(name), strings.TrimSpace(os.Getenv(name+"_FILE"))
	switch {
	case path == "":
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
