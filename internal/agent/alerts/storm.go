package alerts

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/work"
)

// Once threadsPerWindow threads have opened within stormWindow, further incidents share one. That is a storm.
const (
	threadsPerWindow = 5
	stormWindow      = 5 * time.Minute
	stormGap         = 15 * time.Second // how often a storm's thread hears of changes
)

// stormState is what is remembered across groups.
type stormState struct {
	Opened []time.Time    `json:"opened"`          // when each thread of the last stormWindow opened
	Storm  string         `json:"storm,omitempty"` // the conversation that takes further incidents
	Joined time.Time      `json:"joined"`          // when one last joined it
	Firing map[string]int `json:"firing"`          // how many incidents still fire, by each storm's conversation
}

// storms holds the one stormState, whose ID is "". It is saved only when an incident begins or ends, so it must
// outlast a long storm in which none does.
var storms = work.Kind[stormState]{Prefix: "alerts", Life: work.KeyLife}

// withStormState reads the stormState, lets change modify it, and adds the result to commit.
func (r *Receiver) withStormState(ctx context.Context, commit *work.Commit, change func(*stormState)) error {
	stored, err := storms.Read(ctx, r.Intake.Store, "")
	if err != nil {
		return err
	}
	state := &stored.Data
	if state.Firing == nil {
		state.Firing = map[string]int{}
	}
	state.Opened = slices.DeleteFunc(state.Opened, func(at time.Time) bool { return time.Since(at) > stormWindow })
	change(state)
	stored.Save(commit)
	return nil
}

// begin gives a new incident a thread: its own, or a storm's.
func (r *Receiver) begin(ctx context.Context, commit *work.Commit, it *incident, g Group, alerts []alert) error {
	return r.withStormState(ctx, commit, func(state *stormState) {
		ongoing := state.Firing[state.Storm] > 0 && time.Since(state.Joined) < stormWindow
		it.InStorm = ongoing || len(state.Opened) >= threadsPerWindow
		if ongoing {
			it.Conversation = state.Storm
			it.tell(commit, "More alerts are firing. ", g, alerts)
		} else {
			summary, details := g.describe(alerts)
			if it.InStorm {
				summary = "Many alerts are firing, so this thread takes all that follow.\n" + summary
			}
			prompt := fmt.Sprintf("Monitoring reports %d firing alert(s). %s%s", len(alerts), investigate, details)
			it.Conversation = r.Intake.Begin(commit, intake.Start{Key: rand.Text(), Summary: summary, Prompt: prompt})
			state.Opened = append(state.Opened, time.Now())
		}
		if it.InStorm {
			state.Storm = it.Conversation
			state.Joined = time.Now()
			state.Firing[state.Storm]++
		}
	})
}

// end resolves an incident's thread, unless that is a storm's in which others still fire.
func (r *Receiver) end(ctx context.Context, commit *work.Commit, it *incident, g Group, alerts []alert) error {
	resolve := func() {
		commit.Messages = append(commit.Messages, conversation.Message{Conversation: it.Conversation, Text: "The alert was resolved.", Resolves: true})
	}
	if !it.InStorm {
		resolve()
		return nil
	}
	return r.withStormState(ctx, commit, func(state *stormState) {
		state.Firing[it.Conversation]--
		if state.Firing[it.Conversation] == 0 {
			resolve()
		} else {
			it.tell(commit, "Some alerts have resolved. ", g, alerts)
		}
		maps.DeleteFunc(state.Firing, func(_ string, count int) bool { return count <= 0 })
	})
}
