package alerts

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

// memory is a store in which every conversation exists.
type memory struct {
	intake.Store
	values   map[string]work.RawValue
	messages []conversation.Message
	resolved int // how many threads have been resolved
}

func newMemory() *memory { return &memory{values: map[string]work.RawValue{}} }

func (m *memory) RawValue(_ context.Context, key string) (work.RawValue, error) {
	value := m.values[key]
	value.Key = key
	return value, nil
}

func (*memory) Peek(context.Context, string) (work.Snapshot, error) {
	return work.Snapshot{Conversation: &conversation.Conversation{Version: "1"}}, nil
}

func (m *memory) Commit(_ context.Context, c *work.Commit) error {
	for _, value := range c.Values {
		m.values[value.Key] = value
	}
	m.messages = append(m.messages, c.Messages...)
	for _, message := range c.Messages {
		if message.Resolves {
			m.resolved++
		}
	}
	return nil
}

func TestAStormResolvesWithoutTheIncidentsThatFellSilent(t *testing.T) {
	rules, err := policy.New(policy.Config{Approvers: map[string]string{"ana": "U0ANA"}, Defaults: policy.Terms{Channel: "cards"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, silentGroup := range []string{"a", "b", "its own"} {
		synctest.Test(t, func(t *testing.T) {
			store := newMemory()
			receiver := Receiver{Intake: &intake.Intake{Policy: rules, Store: store}}
			send := func(group, name, status string) {
				g := Group{Key: group, Status: status, Alerts: []alert{{Fingerprint: name, Status: status, StartsAt: "09:00"}}}
				if _, err := receiver.Receive(t.Context(), g); err != nil {
					t.Fatal(err)
				}
			}
			for i := range threadsPerWindow {
				send(strconv.Itoa(i), "early", "firing")
			}
			send(silentGroup, "silent", "firing")
			send("a", "a", "firing")
			send("b", "b", "firing")
			for range 2 {
				time.Sleep(13 * time.Hour)
				send("a", "a", "firing")
				send("b", "b", "firing")
			}
			for want, name := range []string{"a", "b"} {
				send(name, name, "resolved")
				if store.resolved != want {
					t.Errorf("silent in group %q: after %s ended, %d threads are resolved", silentGroup, name, store.resolved)
				}
			}
		})
	}
}
