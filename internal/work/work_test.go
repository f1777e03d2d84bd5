package work

import (
	"errors"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

func TestWhichCommitsAreEmpty(t *testing.T) {
	for name, c := range map[string]struct {
		commit Commit
		want   bool
	}{
		"nothing":        {Commit{Label: LabelAdmin}, true},
		"a value":        {Commit{Values: []RawValue{{}}}, true},
		"a conversation": {Commit{Conversation: &conversation.Conversation{}}, true},
		"a check":        {Commit{RequireUnchanged: []*approval.Request{{}}}, true},
		"a request":      {Commit{Requests: []*approval.Request{{}}}, false},
		"a deletion":     {Commit{DeleteRequests: []string{"r1"}}, false},
		"a record":       {Commit{Audit: []Audit{{}}}, false},
		"a notice":       {Commit{Notices: []outgoing.Notice{{}}}, false},
	} {
		if got := c.commit.Empty(); got != c.want {
			t.Errorf("%s: Empty is %v", name, got)
		}
	}
}

type counter struct{ N int }

var counters = Kind[counter]{Prefix: "counter:", Life: time.Hour}

func TestWhatAKindDecodes(t *testing.T) {
	for name, c := range map[string]struct {
		raw    RawValue
		want   counter
		exists bool
		err    error
	}{
		"a value":  {raw: RawValue{Version: "v1", Bytes: []byte(`{"N":2}`)}, want: counter{2}, exists: true},
		"no value": {},
		"no JSON":  {raw: RawValue{Version: "v1", Bytes: []byte("{")}, err: ErrUnreadable},
	} {
		value, err := counters.Decode(c.raw)
		if !errors.Is(err, c.err) || err == nil && (value.Data != c.want || value.Exists() != c.exists) {
			t.Errorf("%s: %+v, %v", name, value, err)
		}
	}
}

func TestWhatAValueAddsToACommit(t *testing.T) {
	read, err := counters.Decode(RawValue{Key: counters.Key("a"), Version: "v1", Bytes: []byte(`{"N":2}`)})
	if err != nil || counters.IDOf(read) != "a" {
		t.Fatal(read, err)
	}
	for name, c := range map[string]struct {
		add                 func(*Commit)
		key, version, bytes string
		life                time.Duration
	}{
		"a new value": {counters.New("b", counter{1}).Save, "counter:b", "", `{"N":1}`, time.Hour},
		"an old one":  {read.Save, "counter:a", "v1", `{"N":2}`, time.Hour},
		"a deletion":  {read.Delete, "counter:a", "v1", "", 0},
		"a string":    {Freeze.New("", `a "reason"`).Save, "freeze", "", `a "reason"`, Forever},
	} {
		var commit Commit
		c.add(&commit)
		if got := commit.Values[0]; got.Key != c.key || got.Version != c.version || string(got.Bytes) != c.bytes || got.Life != c.life {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
