package render

import (
	"slices"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

func TestEveryUnknownStepCanBeGivenANote(t *testing.T) {
	for _, c := range []struct {
		steps   int
		unknown []string
	}{{1, []string{"r1"}}, {2, []string{"r1", "r2"}}, {9, []string{"r4"}}, {9, []string{"r1", "r2", "r9"}}} {
		card := cardWith(c.steps, func(_ int, r *approval.Request) {
			r.State = approval.Succeeded
			if slices.Contains(c.unknown, r.ID) {
				r.State = approval.Unknown
			}
			r.Ending = &approval.Ending{State: r.State}
		})
		var reached []string // the steps whose forms can be opened
		var clickEach func(slacksim.Blocks)
		clickEach = func(blocks slacksim.Blocks) {
			for _, b := range blocks.Find("button") {
				if b.Str("action_id") != ActionWhatHappened {
					continue
				}
				view := WhatHappenedView(card, ParseRef(b.Str("value")))
				if view.CallbackID == FormWhatHappened {
					reached = append(reached, ParseRef(view.PrivateMetadata).Request)
				}
				clickEach(rendertest.Shown(t, view).Blocks())
			}
		}
		clickEach(rendertest.Posted(t, Card(card, "", false)))
		if !slices.Equal(reached, c.unknown) {
			t.Errorf("of %d steps, %v ended unknown, and %v can be given a note", c.steps, c.unknown, reached)
		}
	}
}
