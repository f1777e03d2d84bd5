package environ

import (
	"os/signal"
	"syscall"
	"testing"
)

func TestAHangUpStaysIgnoredUnderNohup(t *testing.T) {
	signal.Ignore(syscall.SIGHUP)
	t.Cleanup(func() { signal.Reset() })
	UntilSignal()
	if !signal.Ignored(syscall.SIGHUP) {
		t.Error("a hang-up would stop the process")
	}
}
