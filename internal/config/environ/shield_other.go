//go:build !linux

package environ

// Shield does nothing on this system. On Linux it hides secret variables from other processes, which could read them in /proc.
func Shield(isSecret func(entry string) bool) error { return nil }
