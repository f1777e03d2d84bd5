package store

import (
	"net/url"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file names every Redis key, and the fields of the hashes. These names are part of the stored format, and the
// scripts in lua/ use them too. So they cannot change, and some differ from the words in the Go code.

// prefix begins every key. Its braces are a hash tag, which puts all keys in one slot of a Cluster.
const prefix = "{mastbot}:"

const (
	formatKey    = prefix + "format"      // the highest format that has been written
	sealProofKey = prefix + "seal"        // a sealed empty value, which only the right MASTBOT_KEY opens
	nextProofKey = prefix + "seal-next"   // the same for the new MASTBOT_KEY, while the store is being converted to it
	guardKey     = prefix + "guard"       // hash of what is known about lost commits; its fields are below
	replicasKey  = prefix + "replicas"    // hash of each replica's latest beat
	barrierKey   = prefix + "barrier"     // written only to give WAIT a write to wait for, or to test that writes work
	changesKey   = prefix + "changes"     // stream of the IDs of recently saved requests
	auditKey     = prefix + "audit"       // stream of audit records; an entry's ID is its record's number
	chainKey     = prefix + "audit-chain" // stream of the hash chain's parts; each has the ID of its last record
	chainEndKey  = prefix + "audit-end"   // record with a copy of the chain's last part; its version is that part's ID
	auditSeqKey  = prefix + "audit-seq"   // the number of the last audit record
	openKey      = prefix + "open"        // sorted set of the requests that have not ended, by age
	pendingKey   = prefix + "pending"     // sorted set of the requests that await a verdict, by age
)

var (
	freezeKey        = valueKey(work.Freeze.Key(""))        // exists while everything is frozen
	narrowFreezesKey = valueKey(work.NarrowFreezes.Key("")) // the freezes of single servers, rules and callers
)

// The fields of the hash at guardKey. Times are in Unix milliseconds. lua/beat.lua keeps one more, "beat".
const (
	trustedRunField = "run"    // the run_id of the trusted Redis process; any other may have lost commits
	suspicionField  = "upset"  // a random token that names a suspected loss of commits, while there is one
	lostField       = "lost"   // "1" once that loss is certain
	lastAuditField  = "audit"  // the highest audit number that a replica has seen, so that the recovery reuses none
	epochField      = "era"    // when Redis last lost commits, or may have
	rewindField     = "rewind" // when Redis last certainly lost commits
	ownerField      = "owner"  // the Slack bot that uses this database
)

// A record is a hash with a version and a body. Each request, conversation, delivery and value is stored as one.
// It is not an audit record.
const (
	versionField = "v" // the token of the commit that last saved it
	bodyField    = "b"
	indexField   = "s" // lines beside a value's body that are never sealed, so that a script can search them
)

// entryField is the only field of an entry in the streams at auditKey and chainKey.
const entryField = "r"

// The keys of records. A delivery says how much of a thread has been sent to Slack.

func requestKey(id string) string          { return prefix + "request:" + id }
func conversationKey(id string) string     { return prefix + "conversation:" + id }
func deliveryKey(t outgoing.Thread) string { return prefix + "delivery:" + string(t) }
func valueKey(name string) string          { return prefix + "mark:" + name }

// commitKey exists for two minutes after the commit with that token, so that a resend is recognised.
func commitKey(token string) string { return prefix + "commit:" + token }

// awaitingKey is the sorted set of the pending requests that could use a vote from a role, by age.
func awaitingKey(role string) string { return prefix + "awaiting:" + role }

// inboxKey is the list of the messages that a conversation's agent has yet to take.
func inboxKey(id string) string { return prefix + "inbox:" + id }

// noticesKey is the list of what has yet to be said in a Slack thread.
func noticesKey(t outgoing.Thread) string { return prefix + "lane:" + string(t) }

// commitLogKey is the stream that a replica adds to as it writes. If its last entry goes missing, Redis has lost commits.
func commitLogKey(replica string) string { return prefix + "trail:" + replica }

// A queue has four keys: its jobs by due time, the token of each job's lease, a list on which idle
// workers block, and each failing job's count of failures.

func dueKey(q work.Queue) string     { return prefix + "due:" + string(q) }
func holdersKey(q work.Queue) string { return prefix + "held:" + string(q) }
func wakeupKey(q work.Queue) string  { return prefix + "bell:" + string(q) }
func failingKey(q work.Queue) string { return prefix + "failing:" + string(q) }

// queueKeys lists a queue's keys in the order that the scripts expect.
func queueKeys(q work.Queue) []string {
	return []string{dueKey(q), holdersKey(q), wakeupKey(q), failingKey(q)}
}

// jobRecordKey is the key of the record that a leased job is about.
func jobRecordKey(l work.Lease) string {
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

// member is the session's entry in the set at indexKey, such as "ana:s1".
func (s sessionID) member() string { return url.QueryEscape(s.user) + ":" + url.QueryEscape(s.id) }

// indexKey is the set of all sessions of the app.
func (s sessionID) indexKey() string { return prefix + "sessions:" + url.QueryEscape(s.app) }

// key is the hash of the session's version, update time and own state.
func (s sessionID) key() string {
	return prefix + "session:" + url.QueryEscape(s.app) + ":" + s.member()
}

// eventsKey is the list of the session's events.
func (s sessionID) eventsKey() string {
	return prefix + "events:" + url.QueryEscape(s.app) + ":" + s.member()
}

// appKey is the hash of the state that all sessions of the app share.
func (s sessionID) appKey() string { return prefix + "app:" + url.QueryEscape(s.app) }

// userKey is the hash of the state that the user's sessions in the app share.
func (s sessionID) userKey() string {
	return prefix + "user:" + url.QueryEscape(s.app) + ":" + url.QueryEscape(s.user)
}
