package people

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/policy"
)

// directory has U0CY in every user group. Its value is the one user or user group that it cannot look up.
type directory string

func (hidden directory) Member(_ context.Context, id string) (Member, error) {
	switch id {
	case string(hidden):
		return Member{}, errors.New("no answer")
	case "U0GUEST":
		return Member{IDs: []string{id}, WhyBarred: "a guest"}, nil
	case "W0ANA": // her other ID on Enterprise Grid
		return Member{IDs: []string{id, "U0ANA"}}, nil
	}
	return Member{IDs: []string{id}, Name: "ana"}, nil // anyone can take that name in Slack
}

func (hidden directory) GroupMembers(_ context.Context, id string) ([]string, error) {
	if id == string(hidden) {
		return nil, errors.New("no answer")
	}
	return []string{"U0CY"}, nil
}

func finder(t *testing.T, hidden directory) Finder {
	rules, err := policy.New(policy.Config{
		Approvers: map[string]string{"ana": "U0ANA", "guest": "U0GUEST"},
		Groups:    map[string][]string{"sre": {"ana", "S0SRE"}},
		Defaults:  policy.Terms{Channel: "C0CARDS", Require: map[string]int{"sre": 1}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return Finder{Policy: rules, Directory: hidden, Log: slog.New(slog.DiscardHandler)}
}

func TestWhoCountsAsAnApproverOrTheRequester(t *testing.T) {
	const passes Ground = ""
	requester := &approval.Person{SlackID: "U0ASKER"}
	for name, c := range map[string]struct {
		person approval.Person
		hidden directory
		want   Ground
	}{
		"an approver":                      {approval.Person{SlackID: "U0ANA"}, "", passes},
		"an approver, by name":             {approval.Person{Name: "ana"}, "", passes},
		"an approver, by another ID":       {approval.Person{SlackID: "W0ANA"}, "", passes},
		"an approver, with a group hidden": {approval.Person{SlackID: "U0ANA"}, "S0SRE", passes},
		"the requester":                    {*requester, "", passes},
		"a member of a user group":         {approval.Person{SlackID: "U0CY"}, "", passes},
		"a member of a hidden group":       {approval.Person{SlackID: "U0CY"}, "S0SRE", CannotCheck},
		"someone with an approver's name":  {approval.Person{SlackID: "U0SAM", Name: "ana"}, "", NotAllowed},
		"an approver who is a guest":       {approval.Person{SlackID: "U0GUEST"}, "", Barred},
		"an approver who is hidden":        {approval.Person{SlackID: "U0ANA"}, "U0ANA", CannotCheck},
		"a name that nobody has":           {approval.Person{Name: "sam"}, "", CannotCheck},
	} {
		_, err := finder(t, c.hidden).FindApproverOrRequester(t.Context(), c.person, requester)
		if (err == nil) != (c.want == passes) || (err != nil && !c.want.Is(err)) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWithoutSlackOnlyTheConfigurationGivesRoles(t *testing.T) {
	for id, isSRE := range map[string]bool{"U0ANA": true, "U0CY": false} {
		who, err := finder(t, directory(id)).FindEvenOffline(t.Context(), approval.Person{SlackID: id})
		if err != nil || !who.SlackNotAsked || !who.RolesIncomplete || slices.Contains(who.Roles, "sre") != isSRE {
			t.Errorf("%s: %+v, %v", id, who, err)
		}
	}
}
