package alerts

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mastbot/mastbot/internal/conversation"
	"github.com/mastbot/mastbot/internal/intake"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/work"
)

// Once threadsPerWindow threads have opened within stormWindow, further incidents share one.
const (
	threadsPerWindow = 5
	stormWindow      = 5 * time.Minute
	stormGap         = 15 * time.Second
)

// weather is what is remembered across groups.
type weather struct {
	Opened []time.Time    `json:"opened"`
	Storm  string         `json:"storm,omitempty"` // the conversation that takes further incidents
	Joined time.Time      `json:"joined"`          // when one last joined it
	Firing map[string]int `json:"firing"`          // the incidents of each storm
}

// withWeather has commit save what change makes of the weather.
func (r *Receiver) withWeather(ctx context.Context, commit *work.Commit, change func(*weather)) error {
	mark, err := r.Intake.Store.Mark(ctx, "alerts")
	if err != nil {
		return err
	}
	w := weather{Firing: map[string]int{}}
	_ = json.Unmarshal(mark.Value, &w) // there may be none yet
	w.Opened = slices.DeleteFunc(w.Opened, func(at time.Time) bool { return time.Since(at) > stormWindow })
	change(&w)
	mark.Value, mark.Life = []byte(jsonval.Compact(w)), groupLife
	commit.Marks = append(commit.Marks, mark)
	return nil
}

// begin gives a new incident a thread: its own, or a storm's.
func (r *Receiver) begin(ctx context.Context, commit *work.Commit, it *incident, g Group, alerts []alert) error {
	return r.withWeather(ctx, commit, func(w *weather) {
		raging := w.Firing[w.Storm] > 0 && time.Since(w.Joined) < stormWindow
		if it.InStorm = raging || len(w.Opened) >= threadsPerWindow; raging {
			it.Conversation = w.Storm
			it.tell(commit, "More alerts are firing. ", g, alerts)
		} else {
			summary, details := g.describe(alerts)
			if it.InStorm {
				summary = "Many alerts are firing, so this thread takes all that follow.\n" + summary
			}
			prompt := fmt.Sprintf("Monitoring reports %d firing alert(s). %s%s", len(alerts), investigate, details)
			it.Conversation = r.Intake.Begin(commit, intake.Start{Key: rand.Text(), Summary: summary, Prompt: prompt})
			w.Opened = append(w.Opened, time.Now())
		}
		if it.InStorm {
			w.Storm, w.Joined = it.Conversation, time.Now()
			w.Firing[w.Storm]++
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
	return r.withWeather(ctx, commit, func(w *weather) {
		if w.Firing[it.Conversation]--; w.Firing[it.Conversation] == 0 {
			resolve()
		} else {
			it.tell(commit, "Some alerts have resolved. ", g, alerts)
		}
		maps.DeleteFunc(w.Firing, func(_ string, count int) bool { return count <= 0 })
	})
}
