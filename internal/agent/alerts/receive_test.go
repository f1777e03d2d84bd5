package alerts

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/policy"
)

// receive gives a new Receiver some notifications from one sender, and returns its store. Those with no key are of one group.
func receive(t *testing.T, notifications ...Group) *memory {
	t.Helper()
	rules, err := policy.New(policy.Config{Approvers: map[string]string{"ana": "U0ANA"}, Defaults: policy.Terms{Channel: "cards"}})
	if err != nil {
		t.Fatal(err)
	}
	store := newMemory()
	receiver := Receiver{Intake: &intake.Intake{Policy: rules, Store: store}}
	for _, g := range notifications {
		g.Key = cmp.Or(g.Key, "g")
		g.Source = "http://alerts.test"
		if _, err := receiver.Receive(t.Context(), g); err != nil {
			t.Fatal(err)
		}
	}
	return store
}

// about is a notification of one alert.
func about(name, status, startsAt string) Group {
	return Group{Status: status, Alerts: []alert{{Fingerprint: name, Status: status, StartsAt: startsAt}}}
}

func TestAListThatWasCutResolvesNoIncident(t *testing.T) {
	firing := about("a", "firing", "09:00")
	cut := about("a", "resolved", "09:00")
	cut.Truncated = 1
	if store := receive(t, firing, cut); store.resolved != 0 {
		t.Error("it is resolved, though an alert that was left out may fire")
	}
	if store := receive(t, firing, cut, about("b", "resolved", "09:00")); store.resolved != 1 {
		t.Errorf("after a whole list, %d threads are resolved", store.resolved)
	}
}

func TestWhatMayBeALateCopyIsToldOnceInTheOldThread(t *testing.T) {
	firing := about("a", "firing", "09:00")
	resolved := about("a", "resolved", "09:00")
	messages := receive(t, firing, resolved, firing, firing, resolved, firing).messages
	if len(messages) != 3 || !strings.Contains(messages[2].Shown, "late copy") || messages[2].Conversation != messages[0].Conversation {
		t.Errorf("the messages are %+v", messages)
	}
}

func TestHowManyThreadsLateCopiesOpen(t *testing.T) {
	firing := about("a", "firing", "09:00")
	resolved := about("a", "resolved", "09:00")
	besideAnother := func(g Group) Group {
		return Group{Status: "firing", Alerts: append(about("b", "firing", "09:00").Alerts, g.Alerts...)}
	}
	cut := firing
	cut.Truncated = 1
	var manyGroups []Group
	for i := range 20 {
		for _, g := range []Group{resolved, firing} {
			g.Key = strconv.Itoa(i)
			manyGroups = append(manyGroups, g)
		}
	}
	for name, c := range map[string]struct {
		notifications []Group
		threads       int
	}{
		"its group has a thread":  {[]Group{besideAnother(resolved), besideAnother(firing)}, 1},
		"its group gets a thread": {[]Group{resolved, besideAnother(firing)}, 1},
		"a cut list hides others": {[]Group{cut, resolved, cut}, 2},
		"there are many":          {manyGroups, threadsPerWindow},
		"real alerts follow many": {slices.Concat(manyGroups, []Group{about("b", "firing", "09:00"), about("c", "firing", "09:00")}), threadsPerWindow + 2},
	} {
		threads := map[string]bool{}
		for _, m := range receive(t, c.notifications...).messages {
			threads[m.Conversation] = true
		}
		if len(threads) != c.threads {
			t.Errorf("if %s, there are %d threads", name, len(threads))
		}
	}
}

func TestOnlyALaterStartIsNews(t *testing.T) {
	for _, c := range []struct{ earlier, later string }{
		{"2026-10-25T02:50:00+02:00", "2026-10-25T02:10:00+01:00"}, // the clocks go back
		{"2026-10-25T09:00:00Z", "2026-10-25T09:00:00.5Z"},
		{"09:00", "09:20"},
	} {
		earlier := about("a", "firing", c.earlier)
		later := about("a", "firing", c.later)
		if messages := receive(t, earlier, later, later).messages; len(messages) != 2 {
			t.Errorf("%s and then %s give %d messages", c.earlier, c.later, len(messages))
		}
		if messages := receive(t, later, earlier).messages; len(messages) != 1 {
			t.Errorf("%s and then %s give %d messages", c.later, c.earlier, len(messages))
		}
	}
}
