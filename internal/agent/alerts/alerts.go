// Package alerts turns the notifications of Alertmanager and Grafana into conversations.
//
// An incident is a set of alerts that fire together, and it gets a thread of its own. A notification that is
// sent again opens no second one. After five incidents in five minutes there is a storm, and the later ones share a thread.
//
// Each notification is about one [Group] of alerts. An alert's name stands for its labels, and so is the same each time
// that it fires. An occurrence is one spell of firing: the name, followed by the time when that spell began.
//
// Start at [Receiver.Receive], which takes what [Parse] returns.
package alerts

import (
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
	// lateFor is how long after an occurrence resolves a notification that it fires is taken for a late copy.
	lateFor = 5 * time.Minute
	// newsInterval is how often a thread hears of changes, outside a storm.
	newsInterval = 2 * time.Second

	// hiddenAlerts is an entry in an incident's Firing. It stands for the alerts that the sender cut from a long list,
	// and keeps the incident open while they may still fire.
	hiddenAlerts = "hidden"

	investigate = "Investigate, and propose a fix if there is a safe one. "
)

// Receiver stores notifications as messages for the agent. It is safe for concurrent use.
type Receiver struct {
	Intake *intake.Intake

	// mu lets one notification in at a time, since those of a storm would all contend for one stored value.
	mu sync.Mutex
}

// groupState is what is remembered under a group's key. Two senders, such as those of two clusters, can use the same
// key. So a group can have several incidents, and a notification belongs to the one with which it shares an alert.
type groupState struct {
	Incidents []*incident          `json:"incidents"`
	Resolved  map[string]time.Time `json:"resolved,omitempty"` // when each occurrence resolved, kept for lateFor
	// ResolvedIn holds the conversation in which each of those resolved, or "" if it had none. An entry is removed once
	// people have been told of a late copy.
	ResolvedIn map[string]string `json:"resolved_in,omitempty"`
}

// incident is a set of alerts that fire together.
type incident struct {
	Conversation string            `json:"conversation"`
	Source       string            `json:"source,omitempty"`   // the URL of the sender
	Firing       map[string]string `json:"firing"`             // each alert's occurrence, by its name; nil if format 1 stored it
	InStorm      bool              `json:"in_storm,omitempty"` // it shares its thread with other incidents
	Heard        time.Time         `json:"heard"`              // when its last notification came
}

// groups holds each group's state as JSON, by the digest of its key. It is read as a string, since format 1 of the
// store, which is still read, held only a conversation's ID there.
var groups = work.Kind[string]{Prefix: "alert:", Life: groupLife}

// id is what the group's state is stored under.
func (g Group) id() string { return approval.Digest("alert", g.Key) }

// decodeGroup reads a stored groupState, and leaves out what has expired. Text that is not JSON is a conversation's
// ID, as format 1 stored it.
func decodeGroup(stored string) groupState {
	state := groupState{Resolved: map[string]time.Time{}, ResolvedIn: map[string]string{}}
	if stored != "" {
		if err := json.Unmarshal([]byte(stored), &state); err != nil {
			state.Incidents = []*incident{{Conversation: stored, Heard: time.Now()}}
		}
	}
	maps.DeleteFunc(state.Resolved, func(_ string, at time.Time) bool { return time.Since(at) > lateFor })
	maps.DeleteFunc(state.ResolvedIn, func(occurrence, _ string) bool { return state.Resolved[occurrence].IsZero() })
	state.Incidents = slices.DeleteFunc(state.Incidents, func(i *incident) bool { return time.Since(i.Heard) > groupLife })
	return state
}

func (s groupState) without(inc *incident) groupState {
	s.Incidents = slices.DeleteFunc(s.Incidents, func(other *incident) bool { return other == inc })
	return s
}

// find returns the incident that a notification is about, or nil. One that shares an occurrence with it is certain.
// Failing that, an incident of the same sender is likely if it has one of the alerts with another start time, or has
// hidden alerts. find returns such an incident if there is exactly one.
func (s groupState) find(g Group) *incident {
	var likely []*incident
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
		sameSender := g.Source != "" && g.Source == known.Source
		hasHidden := known.Firing[hiddenAlerts] != ""
		if sameSender && (slices.ContainsFunc(g.Alerts, moved) || hasHidden) {
			likely = append(likely, known)
		}
	}
	if len(likely) == 1 {
		return likely[0]
	}
	return nil
}

// apply records a notification in an incident and in s. It returns the alerts that joined, resolved or started again.
func (s groupState) apply(g Group, to *incident) (changed []alert) {
	to.Heard = time.Now()
	wasOpen := len(to.Firing) > 0 || g.Status == "firing"
	for _, a := range g.Alerts {
		name := a.name()
		_, alreadyResolved := s.Resolved[a.occurrence()]
		wasFiring := to.Firing[name] != ""
		fires := a.firing() && !alreadyResolved // A late copy does not count.
		resolved := wasFiring && !a.firing()
		joined := !wasFiring && fires
		// A later start may be a new outage, if the end of the earlier one was never sent.
		startedAgain := wasFiring && fires && a.startedAfter(to.Firing[name])
		if resolved || joined || startedAgain {
			changed = append(changed, a)
		}
		if !a.firing() {
			delete(to.Firing, name)
		} else if joined || startedAgain {
			to.Firing[name] = a.occurrence()
		}
		if !a.firing() && a.StartsAt != "" {
			s.Resolved[a.occurrence()] = time.Now()
			if !alreadyResolved {
				s.ResolvedIn[a.occurrence()] = to.Conversation
			}
		}
	}
	if g.Status == "resolved" { // any that are left were silenced
		clear(to.Firing)
	}
	delete(to.Firing, hiddenAlerts)
	if g.mayHideFiring() && wasOpen { // The sender cut alerts from its list, and those may still fire.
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
		commit := &work.Commit{Label: work.LabelMessage, WaitForRedisReplicas: true}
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
	stored, err := groups.Read(ctx, r.Intake.Store, g.id())
	if err != nil {
		return "", err
	}
	state := decodeGroup(stored.Data)
	known := state.find(g)
	var snapshot work.Snapshot
	if known != nil {
		snapshot, err = r.Intake.Store.Peek(ctx, known.Conversation)
		if err != nil {
			return "", err
		}
		if !snapshot.Exists() { // It has fired for longer than a conversation is kept, so it begins anew.
			state = state.without(known)
			known = nil
		}
	}
	inc := known
	if inc == nil {
		inc = &incident{Source: g.Source, Firing: map[string]string{}}
	}
	changed := state.apply(g, inc)
	switch {
	case known == nil && len(inc.Firing) == 0: // nothing fires, and there is no thread to tell
	case known == nil:
		state.Incidents = append(state.Incidents, inc)
		err = r.beginIncident(ctx, commit, inc, g, changed)
	case len(inc.Firing) == 0:
		state = state.without(inc)
		err = r.endIncident(ctx, commit, inc, g, changed)
	case len(changed) > 0:
		inc.addNews(commit, "Alerts of this incident have changed. ", g, changed)
	case snapshot.Conversation.Failed && len(snapshot.Inbox) == 0:
		// Nothing has changed, but the agent gave up its last turn. The sender's repeat gives it another try.
		firing := slices.DeleteFunc(slices.Clone(g.Alerts), func(a alert) bool { return !a.firing() })
		inc.addNews(commit, "These still fire, and your last try failed. "+investigate, g, firing)
	}
	if err != nil {
		return "", err
	}
	if err := r.tellOfLateCopies(ctx, commit, state, g, inc.Conversation); err != nil {
		return "", err
	}
	stored.Data = jsonval.Compact(state)
	stored.Save(commit)
	return inc.Conversation, nil
}

// addNews adds to commit a message about some alerts, for the incident's Slack thread and for the agent. The message's
// NewsInterval has it gathered with any others that come within that time.
func (inc *incident) addNews(commit *work.Commit, preface string, g Group, alerts []alert) {
	m := conversation.Message{Conversation: inc.Conversation, NewsInterval: newsInterval}
	if inc.InStorm {
		m.NewsInterval = stormInterval
	}
	forPeople, forAgent := g.describe(alerts)
	m.Shown, m.Text = forPeople, preface+forAgent
	commit.Messages = append(commit.Messages, m)
}
