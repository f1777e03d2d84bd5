// Package alerts turns the notifications of Alertmanager and Grafana into conversations.
//
// An incident is a set of alerts that fire together, and it gets a thread of its own. A notification that is
// sent again opens no second one. In a storm of many incidents, the later ones share a thread.
//
// Start at [Receiver.Receive], which takes what [Parse] returns.
package alerts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/work"
)

const (
	// groupLife is how long a firing group is remembered after its last notification.
	groupLife = 25 * time.Hour
	// For lateFor after an alert resolves, a notification that it fires is ignored as a delayed copy.
	lateFor = 5 * time.Minute
	// newsGap is how often a thread hears of changes.
	newsGap = 2 * time.Second

	// hiddenAlerts stands, among an incident's firing alerts, for those that its sender leaves out.
	hiddenAlerts = "hidden"

	investigate = "Investigate, and propose a fix if there is a safe one. "
)

// Receiver stores notifications as messages for the agent. It is safe for concurrent use.
type Receiver struct {
	Intake *intake.Intake

	// mu lets one notification in at a time, since those of a storm would all contend for one stored value.
	mu sync.Mutex
}

// groupState is what is remembered under a group's key. Senders with the same route
// share a key, so a notification belongs to the incident with which it shares an alert.
type groupState struct {
	Incidents []*incident          `json:"incidents"`
	Resolved  map[string]time.Time `json:"resolved,omitempty"` // when each occurrence resolved, kept for lateFor
}

// incident is a set of alerts that fire together. An occurrence is one spell of firing of one alert.
type incident struct {
	Conversation string            `json:"conversation"`
	Source       string            `json:"source,omitempty"`   // the URL of the sender
	Firing       map[string]string `json:"firing"`             // each alert's occurrence, by its name; nil if format 1 stored it
	InStorm      bool              `json:"in_storm,omitempty"` // it shares its thread with other incidents
	Heard        time.Time         `json:"heard"`              // when its last notification came
}

// groups holds each group's state as JSON, by the digest of its key. It is read as a string, since format 1 stored only a conversation's ID.
var groups = work.Kind[string]{Prefix: "alert:", Life: groupLife}

// decodeGroup leaves out what has expired. It takes text that is not JSON for a conversation's ID, as format 1
// stored it.
func decodeGroup(stored string) groupState {
	state := groupState{Resolved: map[string]time.Time{}}
	if stored != "" && json.Unmarshal([]byte(stored), &state) != nil {
		state.Incidents = []*incident{{Conversation: stored, Heard: time.Now()}}
	}
	maps.DeleteFunc(state.Resolved, func(_ string, at time.Time) bool { return time.Since(at) > lateFor })
	state.Incidents = slices.DeleteFunc(state.Incidents, func(i *incident) bool { return time.Since(i.Heard) > groupLife })
	return state
}

func (s groupState) without(it *incident) groupState {
	s.Incidents = slices.DeleteFunc(s.Incidents, func(other *incident) bool { return other == it })
	return s
}

// find returns the incident that a notification is about, or nil. One that shares an occurrence with it is certain.
// Failing that, it takes the sender's only incident that has one of its alerts with another start, or has hidden alerts.
func (s groupState) find(g Group) *incident {
	var alike []*incident
	for _, known := range s.Incidents {
		if known.Firing == nil { // format 1 kept one incident for each group, so these alerts are its own
			known.Firing = map[string]string{}
			for _, a := range g.Alerts {
				known.Firing[a.name()] = a.occurrence()
			}
		}
		if slices.ContainsFunc(g.Alerts, func(a alert) bool { return known.Firing[a.name()] == a.occurrence() }) {
			return known
		}
		// An alert's start moves when Prometheus restarts, and when Alertmanager learns of an earlier one.
		moved := func(a alert) bool { return known.Firing[a.name()] != "" && s.Resolved[a.occurrence()].IsZero() }
		if g.Source != "" && g.Source == known.Source && (slices.ContainsFunc(g.Alerts, moved) || known.Firing[hiddenAlerts] != "") {
			alike = append(alike, known)
		}
	}
	if len(alike) == 1 {
		return alike[0]
	}
	return nil
}

// apply notes a notification in an incident, and returns the alerts that joined or resolved.
func (s groupState) apply(g Group, to *incident) (changed []alert) {
	to.Heard = time.Now()
	wasOpen := len(to.Firing) > 0 || g.Status == "firing"
	for _, a := range g.Alerts {
		name := a.name()
		_, late := s.Resolved[a.occurrence()]
		tracked := to.Firing[name] != ""
		// A later start may be a new outage, if the end of the earlier one was never sent.
		startedAgain := tracked && a.firing() && !late && a.occurrence() > to.Firing[name]
		// A tracked alert has resolved, or a new one fires and is no delayed copy, or one has started again.
		if tracked != a.firing() && (tracked || !late) || startedAgain {
			changed = append(changed, a)
		}
		if !a.firing() {
			delete(to.Firing, name)
		} else if !late {
			to.Firing[name] = max(to.Firing[name], a.occurrence())
		}
		if !a.firing() && a.StartsAt != "" {
			s.Resolved[a.occurrence()] = time.Now()
		}
	}
	if g.Status == "resolved" { // any that are left were silenced
		clear(to.Firing)
	}
	delete(to.Firing, hiddenAlerts)
	if g.mayHideFiring() && wasOpen {
		to.Firing[hiddenAlerts] = hiddenAlerts
	}
	return changed
}

// Receive opens a conversation for a new incident, tells it what joins and resolves, and withdraws its
// open requests when nothing fires any more. It returns the conversation's ID, or "" if there is none.
func (r *Receiver) Receive(ctx context.Context, g Group) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		commit := &work.Commit{Label: work.LabelMessage, Barrier: true}
		id, err := r.prepare(ctx, commit, g)
		if err == nil {
			err = r.Intake.Store.Commit(ctx, commit)
		}
		if !errors.Is(err, work.ErrStale) {
			return id, err
		}
	}
}

// prepare adds the effects of a notification to commit, and returns its conversation's ID, or "".
func (r *Receiver) prepare(ctx context.Context, commit *work.Commit, g Group) (string, error) {
	stored, err := groups.Read(ctx, r.Intake.Store, approval.Digest("alert", g.Key))
	if err != nil {
		return "", err
	}
	state := decodeGroup(stored.Data)
	known := state.find(g)
	var snapshot work.Snapshot
	if known != nil {
		if snapshot, err = r.Intake.Store.Peek(ctx, known.Conversation); err != nil {
			return "", err
		}
	}
	if known != nil && !snapshot.Exists() { // it has fired for longer than a conversation is kept
		state = state.without(known)
		known = nil
	}
	it := cmp.Or(known, &incident{Source: g.Source, Firing: map[string]string{}})
	changed := state.apply(g, it)
	switch {
	case known == nil && len(it.Firing) == 0: // nothing fires, and there is no thread to tell
	case known == nil:
		state.Incidents = append(state.Incidents, it)
		err = r.begin(ctx, commit, it, g, changed)
	case len(it.Firing) == 0:
		state = state.without(it)
		err = r.end(ctx, commit, it, g, changed)
	case len(changed) > 0:
		it.tell(commit, "Alerts of this incident have changed. ", g, changed)
	case snapshot.Conversation.Failed && len(snapshot.Inbox) == 0:
		firing := slices.DeleteFunc(slices.Clone(g.Alerts), func(a alert) bool { return !a.firing() })
		it.tell(commit, "These still fire, and your last try failed. "+investigate, g, firing)
	}
	stored.Data = jsonval.Compact(state)
	stored.Save(commit)
	return it.Conversation, err
}

// tell adds news for the incident's thread and agent.
func (it *incident) tell(commit *work.Commit, preface string, g Group, alerts []alert) {
	m := conversation.Message{Conversation: it.Conversation, Gap: newsGap}
	if it.InStorm {
		m.Gap = stormGap
	}
	m.Shown, m.Text = g.describe(alerts)
	m.Text = preface + m.Text
	commit.Messages = append(commit.Messages, m)
}
