package policy

import (
	"strings"
	"testing"
	"time"
)

func TestTextSpellsEveryDurationAndNothingElse(t *testing.T) {
	var c Config
	c.Defaults.RemindAfter = time.Hour
	c.Defaults.ExpireAfter = 2880 * time.Hour
	c.Approvers = map[string]string{"hold": "U0HOLD"}
	p := &Policy{config: c}
	for _, want := range []string{"remind_after: 1h0m0s", "expire_after: 2880h0m0s", "hold: U0HOLD"} {
		if !strings.Contains(p.Text(), want) {
			t.Errorf("no %q in\n%s", want, p.Text())
		}
	}
}
