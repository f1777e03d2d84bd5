package resume

import (
	"strings"
	"testing"

	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/requests/calls"
)

func TestASettlementIsLiftedByThePersonWhoWritesAfterIt(t *testing.T) {
	person, alert := conversation.Message{Author: &approval.Person{SlackID: "U0ANA"}}, conversation.Message{}
	for name, c := range map[string]struct {
		earlier  int
		messages []conversation.Message
		holds    bool
	}{
		"a person writes":              {0, []conversation.Message{person}, false},
		"an alert is no person":        {0, []conversation.Message{alert}, true},
		"the message was held already": {1, []conversation.Message{person}, true},
		"another follows the held one": {1, []conversation.Message{person, person}, false},
	} {
		conv := &conversation.Conversation{Blocked: calls.Blocked{"call": {Earlier: c.earlier}}}
		for _, m := range c.messages {
			conv.Blocked.MessageTaken(m.Author != nil)
		}
		if _, holds := conv.Blocked["call"]; holds != c.holds {
			t.Error(name)
		}
	}
}

func TestWhatKeepsAParkedCallFromGoingAhead(t *testing.T) {
	call := approval.Call{Tool: "wipe"}
	parked, asksItself := gate.Proposal{Call: call, Mutating: true, Decision: gate.DecisionPark}, gate.Proposal{Call: call, Decision: gate.DecisionRead}
	for name, c := range map[string]struct {
		proposals map[string]gate.Proposal
		settled   bool
		want      string
	}{
		"after a read":             {map[string]gate.Proposal{"1": {Decision: gate.DecisionRead}, "2": parked}, false, ""},
		"after a parked call":      {map[string]gate.Proposal{"1": parked, "2": parked}, false, ""},
		"after a denied call":      {map[string]gate.Proposal{"1": {Mutating: true, Decision: gate.DecisionDenied}, "2": parked}, false, "(backup) was denied"},
		"after a tool that is not": {map[string]gate.Proposal{"2": parked}, false, "(backup) was denied"},
		"a read that asks again":   {map[string]gate.Proposal{"2": asksItself}, true, "The same call was rejected"},
	} {
		conv := &conversation.Conversation{ID: "c", Turn: &conversation.Turn{}}
		if c.settled {
			conv.Blocked = calls.Blocked{call.Digest("c"): {Words: "was rejected"}}
		}
		r := &run{worker: &worker{conv: conv}, proposals: c.proposals}
		for _, unvetted := range []bool{false, true} {
			conv.Turn.Unvetted = unvetted
			got := r.parkedCall("k", "2", []*genai.FunctionCall{{ID: "1", Name: "backup"}, {ID: "2", Name: "wipe"}}).Obstacle
			if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
				t.Errorf("%s, unvetted %t: %q", name, unvetted, got)
			}
		}
	}
}
