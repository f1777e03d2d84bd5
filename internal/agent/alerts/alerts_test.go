package alerts

import (
	"strings"
	"testing"
	"time"
)

func TestWhichIncidentANotificationIsAbout(t *testing.T) {
	group := func(text string) Group {
		words := strings.Fields(text) // source, status, startsAt
		return Group{Source: words[0], Status: words[1], Alerts: []alert{{Fingerprint: "f", Status: words[1], StartsAt: words[2]}}}
	}
	for text, same := range map[string]bool{
		"prod firing 09:00":      true,
		"peer resolved 09:00":    true,
		"prod resolved 08:59":    true,
		"staging resolved 08:59": false,
		"staging firing 09:01":   false,
		"prod firing 09:01":      true,
	} {
		prod := &incident{Source: "prod", Firing: map[string]string{}}
		state := groupState{Incidents: []*incident{prod}, Resolved: map[string]time.Time{}}
		state.apply(group("prod firing 09:00"), prod)
		if got := state.find(group(text)) == prod; got != same {
			t.Errorf("%s: %t", text, got)
		}
	}
	if old := decodeGroup("task-1").find(group("prod resolved 09:00")); old == nil || old.Conversation != "task-1" {
		t.Errorf("a format 1 mark gives %v", old)
	}
}
