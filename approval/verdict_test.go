package approval_test

import (
	"testing"

	"github.com/mastbot/mastbot/approval"
)

func TestWhichObjectionsHoldAVoteBack(t *testing.T) {
	for _, c := range []struct {
		waiting []approval.Act // each has its act for an ID
		own     string
		want    bool
	}{
		{nil, "", false},
		{[]approval.Act{approval.Approve}, "", false},
		{[]approval.Act{approval.Reject}, "", true},
		{[]approval.Act{approval.Approve, approval.Withdraw}, "approve", true},
		{[]approval.Act{approval.Reject, approval.Choose}, "choose", true},
		{[]approval.Act{approval.Choose, approval.Edit}, "choose", false},
		{[]approval.Act{approval.Choose, approval.Edit}, "edit", true},
	} {
		step := &approval.Request{}
		for _, act := range c.waiting {
			step.Deferred = append(step.Deferred, approval.DeferredVerdict{Action: approval.Action{Act: act}, ID: string(act)})
		}
		if got := (approval.Plan{{}, step}).Objected(c.own); got != c.want {
			t.Errorf("%q behind %v: got %v", c.own, c.waiting, got)
		}
	}
}

func TestACardsDigestChangesWithAnEditToAnEarlierStep(t *testing.T) {
	step := &approval.View{Digest: "the call"}
	first := approval.Card{Steps: []*approval.View{step}, Version: 1}
	second := approval.Card{Steps: first.Steps, Version: 2, EarlierEdits: []*approval.View{{}}}
	third := approval.Card{Steps: first.Steps, Version: 3, EarlierEdits: second.EarlierEdits}
	if first.Digest() != step.Digest || second.Digest() == first.Digest() || third.Digest() == second.Digest() {
		t.Fatal(first.Digest(), second.Digest(), third.Digest())
	}
}
