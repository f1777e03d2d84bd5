package store

import (
	"net/url"

	"github.com/mastbot/mastbot/internal/work"
)

const prefix = "{mastbot}:"

// A record is a hash with its version in field v and its packed body in field b.
const (
	formatKey   = prefix + "format"
	barrierKey  = prefix + "barrier"
	commitsKey  = prefix + "commits"   // recent commit tokens, by time
	auditKey    = prefix + "audit"     // stream; an entry's ID is its number
	auditSeqKey = prefix + "audit-seq" // the last number
	openKey     = prefix + "open"      // requests that have not ended, by age
	pendingKey  = prefix + "pending"   // requests that await a verdict, by age
)

func requestKey(id string) string      { return prefix + "request:" + id }
func awaitingKey(role string) string   { return prefix + "awaiting:" + role }
func conversationKey(id string) string { return prefix + "conversation:" + id }
func inboxKey(id string) string        { return prefix + "inbox:" + id }
func deliveryKey(l work.Lane) string   { return prefix + "delivery:" + string(l) }
func laneKey(l work.Lane) string       { return prefix + "lane:" + string(l) }
func markKey(name string) string       { return prefix + "mark:" + name }

// queueKeys lists a queue's due times, holders and bell.
func queueKeys(q work.Queue) []string {
	return []string{prefix + "due:" + string(q), prefix + "held:" + string(q), prefix + "bell:" + string(q)}
}

// jobKey is the record that a job is about.
func jobKey(l work.Lease) string {
	switch l.Queue {
	case work.Conversations:
		return conversationKey(l.Job)
	case work.Timers:
		return requestKey(l.Job)
	}
	return deliveryKey(work.Lane(l.Job))
}

type sessionID struct{ app, user, id string }

func (s sessionID) member() string   { return url.QueryEscape(s.user) + ":" + url.QueryEscape(s.id) }
func (s sessionID) indexKey() string { return prefix + "sessions:" + url.QueryEscape(s.app) }
func (s sessionID) key() string {
	return prefix + "session:" + url.QueryEscape(s.app) + ":" + s.member()
}
func (s sessionID) eventsKey() string {
	return prefix + "events:" + url.QueryEscape(s.app) + ":" + s.member()
}
func (s sessionID) appKey() string { return prefix + "app:" + url.QueryEscape(s.app) }
func (s sessionID) userKey() string {
	return prefix + "user:" + url.QueryEscape(s.app) + ":" + url.QueryEscape(s.user)
}
