package mastbot_test

import (
	"os"
	"os/exec"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mastbot/mastbot"
)

// Each case runs in a process of its own, since the change to a process lasts.
func TestALibraryUserCanKeepTheirProcessOpen(t *testing.T) {
	const variable = "MASTBOT_TEST_LEAVE_OPEN"
	if leaveOpen, err := strconv.ParseBool(os.Getenv(variable)); err == nil {
		_, _ = mastbot.New(t.Context(), mastbot.Config{LeaveProcessOpen: leaveOpen}) // it fails, but only after that step
		if isDumpable := must(unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)) == 1; isDumpable != leaveOpen {
			t.Fatalf("the process is dumpable: %v", isDumpable)
		}
		return
	}
	for _, leaveOpen := range []string{"true", "false"} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+leaveOpen)
		if output, err := child.CombinedOutput(); err != nil {
			t.Errorf("with LeaveProcessOpen %s: %s", leaveOpen, output)
		}
	}
}
