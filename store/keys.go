package store

import (
	"net/url"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// prefix begins every key. Its braces are a hash tag, which puts all keys in one slot of a Cluster.
const prefix = "{mastbot}:"

const (
	formatKey   = prefix + "format"      // the highest format that has been written
	sealKey     = prefix + "seal"        // a sealed empty value, which only the right MASTBOT_KEY opens
	guardKey    = prefix + "guard"       // hash of the trusted Redis process, any lost commits, and the owning bot
	replicasKey = prefix + "replicas"    // when each replica last looked at the guard
	barrierKey  = prefix + "barrier"     // written only to give WAIT a write to wait for, or to test for room
	changesKey  = prefix + "changes"     // stream of the IDs of recently saved requests
	auditKey    = prefix + "audit"       // stream; an entry's ID is its number
	chainKey    = prefix + "audit-chain" // stream; an entry's ID is the number of its last record
	auditSeqKey = prefix + "audit-seq"   // the last number
	openKey     = prefix + "open"        // requests that have not ended, by age
	pendingKey  = prefix + "pending"     // requests that await a verdict, by age
)

var (
	freezeKey        = valueKey(work.Freeze.Key(""))
	narrowFreezesKey = valueKey(work.NarrowFreezes.Key(""))
)

// The names in these keys are part of the stored format, so some differ from the names in the code.
// The key of a request, conversation, delivery or value holds a record. That is a hash with a version in field v
// and a body in field b.

func commitKey(token string) string        { return prefix + "commit:" + token }
func requestKey(id string) string          { return prefix + "request:" + id }
func awaitingKey(role string) string       { return prefix + "awaiting:" + role }
func conversationKey(id string) string     { return prefix + "conversation:" + id }
func inboxKey(id string) string            { return prefix + "inbox:" + id }
func deliveryKey(t outgoing.Thread) string { return prefix + "delivery:" + string(t) }
func noticesKey(t outgoing.Thread) string  { return prefix + "lane:" + string(t) }
func commitLogKey(replica string) string   { return prefix + "trail:" + replica }
func valueKey(name string) string          { return prefix + "mark:" + name }

// A queue has four keys: its jobs by due time, each held job's lease token, a list on which idle
// workers block, and each failing job's count of failures.

func dueKey(q work.Queue) string     { return prefix + "due:" + string(q) }
func holdersKey(q work.Queue) string { return prefix + "held:" + string(q) }
func wakeupKey(q work.Queue) string  { return prefix + "bell:" + string(q) }
func failingKey(q work.Queue) string { return prefix + "failing:" + string(q) }

// queueKeys lists a queue's keys in the order that the scripts expect.
func queueKeys(q work.Queue) []string {
	return []string{dueKey(q), holdersKey(q), wakeupKey(q), failingKey(q)}
}

// jobKey is the record that a job is about.
func jobKey(l work.Lease) string {
	switch l.Queue {
	case work.Conversations:
		return conversationKey(l.Job)
	case work.Timers, work.Deferred, work.Calls, work.Postchecks:
		return requestKey(l.Job)
	}
	return deliveryKey(outgoing.Thread(l.Job))
}

// sessionID names an ADK session. Its parts are escaped in keys, so they may hold colons.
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
