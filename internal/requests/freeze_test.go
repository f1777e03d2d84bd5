package requests_test

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

var bigRules = policy.Config{Rules: []policy.Rule{
	{Name: "big scale", Match: policy.Match{Tools: []string{"scale"}}},
	{Name: "big", Match: policy.Match{Tools: []string{"restart"}}},
}}

// freezable returns a harness whose store knows the scopes of bigRules.
func freezable(t *testing.T) *harness {
	d := newHarness(t, bigRules)
	must(0, d.service.RecordPolicyAndFreezeScopes(t.Context(), nil))
	return d
}

func order(text string) requests.Order {
	return requests.Order{By: approval.Person{Name: "ana"}, Text: text}
}

func TestAnApprovedCallDoesNotOutliveAFreeze(t *testing.T) {
	for name, afterwards := range map[string]func(*harness){
		"the freeze is announced": func(d *harness) { must(0, d.service.ShowFreezes(t.Context())) },
		"it ends before that":     func(d *harness) { must(requests.Unfreeze(t.Context(), d, order("rule:big"))) },
		"it ends in Slack":        func(d *harness) { must(d.service.Unfreeze(t.Context(), order("rule:big"))) },
	} {
		d := freezable(t)
		covered, other, pending := d.open("restart"), d.open("scale"), d.open("restart")
		d.do(covered, "ben approves 1")
		d.do(other, "ben approves 1")
		d.lagging = true
		if _, err := requests.Freeze(t.Context(), d, order("rule:big trouble")); !errors.Is(err, work.ErrUnconfirmed) {
			t.Fatal(err)
		}
		d.lagging = false
		afterwards(d)
		got := []approval.State{d.plan(covered[0])[0].State, d.plan(other[0])[0].State, d.plan(pending[0])[0].State}
		if !slices.Equal(got, []approval.State{approval.Lapsed, approval.Approved, approval.Pending}) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestWhichFreezeAnUnfreezeEnds(t *testing.T) {
	const everything = ""
	for _, c := range []struct {
		frozen []string
		text   string
		left   []string
	}{
		{[]string{"rule:big"}, "rule:big", nil},
		{[]string{"rule:big"}, "rule:big all is well", nil},
		{[]string{"rule:big"}, "rule:big scale", []string{"rule:big"}},
		{[]string{"rule:big"}, "", []string{"rule:big"}},
		{[]string{"rule:big", "rule:big scale"}, "rule:big scale", []string{"rule:big"}},
		{[]string{everything}, "all is well", nil},
		{[]string{everything}, "rule:big", []string{everything}},
		{[]string{everything}, "rule:unheard", []string{everything}},
		{[]string{everything, "rule:big"}, "", []string{"rule:big"}},
		{[]string{everything, "rule:big"}, "rules:big", []string{everything, "rule:big"}}, // it may be a mistyped scope
	} {
		d := freezable(t)
		for _, scope := range c.frozen {
			must(requests.Freeze(t.Context(), d, order(scope+" trouble")))
		}
		_, err := requests.Unfreeze(t.Context(), d, order(c.text))
		left := slices.Sorted(maps.Keys(must(requests.ReadFreezes(t.Context(), d))))
		if !slices.Equal(left, c.left) || errors.Is(err, requests.ErrNotFrozen) != slices.Equal(c.frozen, c.left) {
			t.Errorf("with %q frozen, %q leaves %q: %v", c.frozen, c.text, left, err)
		}
	}
}

func TestADenialByAFreezeIsToldFromOneByPolicy(t *testing.T) {
	d := freezable(t)
	must(requests.Freeze(t.Context(), d, order("trouble")))
	must(requests.Freeze(t.Context(), d, order("rule:big trouble")))
	for _, reason := range must(requests.ReadFreezes(t.Context(), d)).Words() {
		if !calls.IsBlockOrFreeze(reason) || !strings.HasSuffix(reason, "by ana: trouble.") {
			t.Error(reason)
		}
	}
}

// busyStore counts the plans that are read, and opens one more request for each that a listing yields.
type busyStore struct {
	*harness
	plansRead, listed int
}

func (s *busyStore) Plan(ctx context.Context, id string) (approval.Plan, time.Time, error) {
	s.plansRead++
	return s.harness.Plan(ctx, id)
}

func (s *busyStore) OpenRequests(ctx context.Context) iter.Seq2[*approval.Request, error] {
	return func(yield func(*approval.Request, error) bool) {
		for r, err := range s.harness.OpenRequests(ctx) {
			s.listed++
			if s.listed > 100 || !yield(r, err) {
				return
			}
			s.open("scale")
		}
	}
}

// Slack gives the command under three seconds, however busy the rest of the bot is.
func TestEndingAFreezeDoesNotWaitForOtherWork(t *testing.T) {
	d := freezable(t)
	for range 3 {
		d.do(d.open("scale"), "ben approves 1")
	}
	must(requests.Freeze(t.Context(), d, order("rule:big trouble")))
	busy := &busyStore{harness: d}
	must(requests.Unfreeze(t.Context(), busy, order("rule:big")))
	if busy.plansRead != 0 || busy.listed != 3 {
		t.Errorf("it listed %d requests, and read %d plans that the freeze does not cover", busy.listed, busy.plansRead)
	}
}
