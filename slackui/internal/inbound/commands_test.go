package inbound

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/work"
)

func TestAFreezeWithNoReasonDoesNotSayWhatIsFrozen(t *testing.T) {
	_, rcv := newWorld(t)
	if got := rcv.freeze(t.Context(), command{}, "").Text; !strings.HasPrefix(got, "Nothing changed. Give a reason") {
		t.Error(got)
	}
}

func TestACommandThatAFullRedisRefusesSaysSo(t *testing.T) {
	_, rcv := newWorld(t)
	if got := rcv.commandFailed("a sign-in", fmt.Errorf("commit: %w", work.ErrFull)).Text; !strings.Contains(got, "nearly full") {
		t.Error(got)
	}
}
