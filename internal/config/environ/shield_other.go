//go:build !linux

package environ

// Shield does nothing here, where a process's environment is no file.
func Shield(func(entry string) bool) error { return nil }
