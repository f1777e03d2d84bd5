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

// This file gives each new incident a Slack thread, and resolves that thread when the incident ends. A thread is known
// here by its conversation's ID.

// Once threadsPerWindow threads have opened within stormWindow, further incidents share one. That is a storm.
const (
	threadsPerWindow = 5
	stormWindow      = 5 * time.Minute
	stormInterval    = 15 * time.Second // how often a storm's thread hears of changes
)

// stormState is what is remembered about storms. All incidents share it, whichever group of alerts they belong to.
type stormState struct {
	Opened []time.Time    `json:"opened"`          // when each thread of the last stormWindow opened
	Storm  string         `json:"storm,omitempty"` // the conversation that takes further incidents
	Joined time.Time      `json:"joined"`          // when one last joined it
	Firing map[string]int `json:"firing"`          // how many incidents still fire, by each storm's conversation
	// Groups holds the group's ID for each incident that Firing counts. An older store may lack some.
	Groups map[string][]string `json:"groups,omitempty"`
	// OpenedForLate is like Opened, for threads that only tell of a late copy. Those begin no storm.
	OpenedForLate []time.Time `json:"opened_for_late,omitempty"`
}

// storms holds the one stormState, whose ID is "". It is saved only when an incident begins or ends, or a late
// copy has no thread. So it must outlast a long storm in which none of that happens.
var storms = work.Kind[stormState]{Prefix: "alerts", Life: work.IdempotencyKeyLife}

// withStormState reads the stormState, lets change modify it, and adds the result to commit.
func (r *Receiver) withStormState(ctx context.Context, commit *work.Commit, change func(*stormState) error) error {
	stored, err := storms.Read(ctx, r.Intake.Store, "")
	if err != nil {
		return err
	}
	state := &stored.Data
	if state.Firing == nil {
		state.Firing = map[string]int{}
	}
	if state.Groups == nil {
		state.Groups = map[string][]string{}
	}
	isOld := func(at time.Time) bool { return time.Since(at) > stormWindow }
	state.Opened = slices.DeleteFunc(state.Opened, isOld)
	state.OpenedForLate = slices.DeleteFunc(state.OpenedForLate, isOld)
	if err := change(state); err != nil {
		return err
	}
	stored.Save(commit)
	return nil
}

// beginIncident gives a new incident a thread. It joins the thread of a storm that is still going on. Otherwise it
// opens one, which becomes a storm's if too many have opened lately. g is the notification from monitoring, and alerts
// are those of its alerts to tell of. beginIncident changes inc, which the caller must then save.
func (r *Receiver) beginIncident(ctx context.Context, commit *work.Commit, inc *incident, g Group, alerts []alert) error {
	return r.withStormState(ctx, commit, func(state *stormState) error {
		ongoing := state.Firing[state.Storm] > 0 && time.Since(state.Joined) < stormWindow
		inc.InStorm = ongoing || len(state.Opened) >= threadsPerWindow
		if ongoing {
			inc.Conversation = state.Storm
			inc.addNews(commit, "More alerts are firing. ", g, alerts)
		} else {
			summary, details := g.describe(alerts)
			if inc.InStorm {
				summary = "Many alerts are firing, so this thread takes all that follow.\n" + summary
			}
			prompt := fmt.Sprintf("Monitoring reports %d firing alert(s). %s%s", len(alerts), investigate, details)
			// The conversation's ID is made from Key, so a random one always gives a new thread.
			inc.Conversation = r.Intake.Begin(commit, intake.Start{Key: rand.Text(), Summary: summary, Prompt: prompt})
			state.Opened = append(state.Opened, time.Now())
		}
		if inc.InStorm {
			state.Storm = inc.Conversation
			state.Joined = time.Now()
			state.Firing[state.Storm]++
			state.Groups[state.Storm] = append(state.Groups[state.Storm], g.id())
		}
		return nil
	})
}

// endIncident resolves an incident's thread, which withdraws its open requests. A storm's thread in which others still
// fire is only told the news.
func (r *Receiver) endIncident(ctx context.Context, commit *work.Commit, inc *incident, g Group, alerts []alert) error {
	resolve := func() {
		m := conversation.Message{Conversation: inc.Conversation, Text: "The alert was resolved.", Resolves: true}
		commit.Messages = append(commit.Messages, m)
	}
	if !inc.InStorm {
		resolve()
		return nil
	}
	return r.withStormState(ctx, commit, func(state *stormState) error {
		state.remove(inc.Conversation, g.id())
		if err := r.removeForgotten(ctx, state, inc.Conversation, g.id()); err != nil {
			return err
		}
		if state.Firing[inc.Conversation] == 0 {
			resolve()
		} else {
			inc.addNews(commit, "Some alerts have resolved. ", g, alerts)
		}
		maps.DeleteFunc(state.Firing, func(_ string, count int) bool { return count <= 0 })
		maps.DeleteFunc(state.Groups, func(storm string, _ []string) bool { return state.Firing[storm] == 0 })
		return nil
	})
}

// remove takes one incident of a group out of a storm.
func (s *stormState) remove(storm, groupID string) {
	s.Firing[storm]--
	if i := slices.Index(s.Groups[storm], groupID); i >= 0 {
		s.Groups[storm] = slices.Delete(s.Groups[storm], i, i+1)
	}
}

// removeForgotten takes out of a storm the incidents that were dropped after groupLife, since those never end. It stops
// at the first that still fires. endingGroup is the ID of the group whose incident is ending in this commit.
func (r *Receiver) removeForgotten(ctx context.Context, state *stormState, storm, endingGroup string) error {
	for _, id := range slices.Clone(state.Groups[storm]) {
		stored, err := groups.Read(ctx, r.Intake.Store, id)
		if err != nil {
			return err
		}
		firing := len(slices.DeleteFunc(decodeGroup(stored.Data).Incidents, func(i *incident) bool { return i.Conversation != storm }))
		if id == endingGroup {
			firing-- // The store still holds the one that is ending.
		}
		if firing > 0 {
			break
		}
		state.remove(storm, id)
	}
	return nil
}
