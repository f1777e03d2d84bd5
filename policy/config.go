// Package policy decides what needs approval, what is never allowed, and who may approve the rest. It does no
// I/O. A [Policy] satisfies gate.Gate.
//
// A call counts as mutating unless read_only says otherwise, or its tool has MCP's readOnlyHint on a server with
// trust_read_only_hints. A condition that cannot be evaluated never frees a call: in a deny entry or a rule it
// denies the call, and in read_only it does not match.
//
// Start with [Config], which [New] compiles. Then read [Policy.Judge] and [Policy.Terms].
package policy

import "time"

// Config is all of mastbot.yaml but agent and mcp_servers. Its JSON form is hashed to give [Policy.Digest], and part of
// it is sent to hooks, so the json tags here must not change.
type Config struct {
	// Approvers maps the name that the audit record uses to a Slack user ID.
	Approvers map[string]string `json:"approvers"`
	// Groups maps a group's name to approver names and Slack user group IDs.
	Groups map[string][]string `json:"groups,omitempty"`
	// Requesters lists the groups and approvers who may talk to the agent, or "everyone". The default is all who can approve.
	Requesters []string `json:"requesters,omitempty"`

	// Callers names the agents that mastbot does not host.
	Callers map[string]Caller `json:"callers,omitempty"`
	// Issuers names the services whose JWTs can stand for a caller or a person.
	Issuers map[string]Issuer `json:"issuers,omitempty"`
	// PersonalTokens lets people connect an agent of their own. The entries that match a person add up.
	PersonalTokens []PersonalTokens `json:"personal_tokens,omitempty"`
	// CallerTools holds globs for the tools that callers may ask about, and then run themselves.
	CallerTools []string `json:"caller_tools,omitempty"`
	// ApproverTokens maps an approver's name to the SHA-256 of a token with which they can decide without Slack.
	ApproverTokens map[string]string `json:"approver_tokens,omitempty"`

	// OnMutation says what becomes of a mutating call. With require_approval, the default, it gets a card. With apply it
	// runs with no card, and with dry_run it does not run.
	OnMutation string `json:"on_mutation,omitempty"`
	// ReadOnly matches the calls that need no approval. An error in When means no match.
	// If an entry has no When, each of its globs that is also in CallerTools matches only the tools that callers run
	// themselves. So "Task*", listed in both for a coding agent, does not make an MCP server's TaskDelete read-only.
	ReadOnly []Match `json:"read_only,omitempty"`
	// Deny matches the calls that never run. An error in When counts as a match.
	Deny []Deny `json:"deny,omitempty"`
	// LeaveToAgent matches the calls of hooks that the coding agent's own checks decide. An error in When means no match.
	// If it is not nil, a hook may also ask about a tool that is not in CallerTools.
	LeaveToAgent []Match `json:"leave_to_agent,omitzero"`
	// Commands gives the effects of a team's own commands.
	Commands Commands `json:"commands,omitzero"`
	// Secrets names the keys whose values are masked, such as connection_string, besides the built-in ones.
	Secrets []string `json:"secrets,omitempty"`
	// ShowResult puts private results in Slack and the audit log: those of callers, and of direct and group messages.
	ShowResult bool `json:"show_result,omitempty"`
	// Defaults hold for every request, unless its rule says otherwise.
	Defaults Terms `json:"defaults"`
	// Rules are tried in order, and the first match wins. An error in When refuses the call.
	Rules []Rule `json:"rules,omitempty"`

	// Hinted reports whether a trusted server calls a tool read-only. It may be nil.
	Hinted func(tool string) bool `json:"-"`
}

// Commands lists the leading words of shell commands, such as "./dev test", by their effect. An entry gives an effect to
// a command whose effect would be unknown. It never makes a known effect milder.
type Commands struct {
	Read    []string `json:"read,omitempty"`
	Local   []string `json:"local,omitempty"`
	Outside []string `json:"outside,omitempty"`
}

// Match selects calls. Every field that is set must match.
type Match struct {
	// Tools holds globs on the tool's name, in which * matches anything.
	Tools []string `json:"tools,omitempty"`
	// When is a condition in CEL, the Common Expression Language. It sees tool, args, server, caller, requester, now, cwd
	// and place. It also sees origin, which is agent, gateway, api or hook, and call_effect, the effect of a hook's call.
	When string `json:"when,omitempty"`
}

// Deny refuses calls. Every field that is set must match.
type Deny struct {
	Match
	// Call is a glob on the call key, which is the whole call written as delete(kind=ns, name=kube-system).
	// An example is "delete(*name=kube-*".
	Call   string `json:"call,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Terms say where a card goes, who must approve it and by when. What a rule leaves unset comes from Config.Defaults.
type Terms struct {
	// Channel is a Slack channel ID.
	Channel string `json:"channel,omitempty"`
	// Require maps a group, an approver's name or "requester" to a number of votes. The default is any one approver.
	Require map[string]int `json:"require,omitempty"`
	// RequesterMayApprove is true by default.
	RequesterMayApprove *bool `json:"requester_may_approve,omitempty"`
	// RemindAfter is how long a card waits before a reminder is posted: 15 minutes by default.
	RemindAfter time.Duration `json:"remind_after,omitempty"`
	Escalate    *Escalation   `json:"escalate,omitempty"`
	// ExpireAfter is 4 hours by default. It is also how long an approved call may wait to start.
	ExpireAfter time.Duration `json:"expire_after,omitempty"`
}

// Escalation tells a group or approver about a request that has waited, and lets them fill any seat.
type Escalation struct {
	After time.Duration `json:"after"`
	To    string        `json:"to"`
}

// Rule gives some calls their own terms, preview, postcheck and Undo.
type Rule struct {
	// Name is shown in the audit record. The default is the rule's position.
	Name string `json:"name,omitempty"`
	Match
	Terms
	// OnMutation replaces the policy's for these calls, unless that is dry_run.
	OnMutation string     `json:"on_mutation,omitempty"`
	Preview    *Preview   `json:"preview,omitempty"`
	Postcheck  *Postcheck `json:"postcheck,omitempty"`
	Undo       *Undo      `json:"undo,omitempty"`
	// ShowResult, if set, replaces the policy's for these calls.
	ShowResult *bool `json:"show_result,omitempty"`
	// Repeatable says that these calls are safe to run twice, so that a quick repeat through the gateway needs no person.
	// Without it, such a repeat gets a card even if OnMutation is apply.
	Repeatable bool `json:"repeatable,omitempty"`
}

// Preview is a read-only call, made for the card and again just before the run.
// Args, From, To, Text and Pin are CEL, in which args is the arguments of the call on the card. Args gives the
// arguments for Tool. The others also see result, which is what Tool returned.
type Preview struct {
	Tool string `json:"tool"`
	Args string `json:"args,omitempty"`
	// Absent is a regular expression for Tool's error about something not yet created. Such an error makes result null.
	Absent string `json:"absent,omitempty"`
	// From and To give the change that the card leads with.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Text gives a text for the card to show as it is, such as the output of a dry run.
	Text string `json:"text,omitempty"`
	// Pin gives a value that must not change between the card and the run. If Pin is empty, the value of From that the
	// card showed must not change, provided that it can be read. If Pin is "false", nothing is checked.
	Pin string `json:"pin,omitempty"`
}

// Postcheck is a read-only call that follows a run, and is repeated until the condition Until holds or Within has passed.
// Args, Until and Show are CEL. Args gives the arguments for Tool. The others also see result, which is what Tool returned.
type Postcheck struct {
	Tool string `json:"tool"`
	Args string `json:"args,omitempty"`
	// Absent is a regular expression. An error that matches it makes result null.
	Absent string `json:"absent,omitempty"`
	Until  string `json:"until"`
	// Show gives a value for the card and the agent.
	Show string `json:"show,omitempty"`
	// Within is 2 minutes by default, and an hour at most.
	Within time.Duration `json:"within,omitempty"`
}

// Undo is the call that takes another back. Args is CEL. It sees the arguments that ran as args, and the preview's
// result just before the run as before.
type Undo struct {
	Tool string `json:"tool"`
	Args string `json:"args,omitempty"`
}

// Error is a fault in a Config. Path names the key as mastbot.yaml spells it, such as policy.rules[2].when.
type Error struct {
	Path    string
	Problem string
}

func (e *Error) Error() string { return e.Path + ": " + e.Problem }
