// Package config reads and checks mastbot.yaml, and expands the variables in its MCP servers.
//
// An unknown key is an error, and a fault in the file is reported with its line. Loading expands no variable and
// starts no server: [File.Servers] and [File.Start] do that.
//
// Start with [Load]. The type document, in file.go, lists the file's keys.
package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"go.yaml.in/yaml/v4"
)

// document is the whole file. Here and in the sections below, the yaml tags are the file's keys. The doc, enum and required
// tags are read only by schema_test.go, which writes the JSON Schema from them.
//
// faults.go knows some of these types by name, so it must follow any rename.
type document struct {
	Agent          *agentSection            `yaml:"agent" doc:"The agent that mastbot hosts. It may be left out if there are callers."`
	MCPServers     map[string]serverSection `yaml:"mcp_servers" doc:"The MCP servers whose tools the agent gets, by name."`
	Approvers      map[string]string        `yaml:"approvers" required:"true" doc:"Name in the audit record: Slack user ID."`
	Groups         map[string][]string      `yaml:"groups" doc:"Group name: approver names or Slack user group IDs."`
	Requesters     []string                 `yaml:"requesters" doc:"Groups or approvers who may talk to the agent, or everyone. Default: all who can approve."`
	Callers        map[string]callerSection `yaml:"callers" doc:"Agents that mastbot does not host, by name."`
	Issuers        map[string]issuerSection `yaml:"issuers" doc:"Services whose JWTs can stand for a caller or a person, by name."`
	PersonalTokens personalEntries          `yaml:"personal_tokens" doc:"Lets people connect an agent of their own. One entry, or a list whose matches add up."`
	CallerTools    []string                 `yaml:"caller_tools" doc:"Globs for the tools that callers run themselves. The API refuses any other. So do the hooks, unless the policy has leave_to_agent."`
	ApproverTokens map[string]string        `yaml:"approver_tokens" doc:"Approver's name: the SHA-256 of a token with which they can decide without Slack."`
	Policy         policySection            `yaml:"policy" required:"true"`
}

type agentSection struct {
	Provider      string `yaml:"provider" enum:"gemini,openai,anthropic" doc:"Default: gemini. With base_url, openai is any server that speaks Chat Completions."`
	API           string `yaml:"api" enum:"responses,chat_completions" doc:"For openai. Default: responses at OpenAI's own address, and chat_completions at any other."`
	Model         string `yaml:"model" required:"true" doc:"The model's name, as its provider has it."`
	BaseURL       string `yaml:"base_url" doc:"Replaces the provider's own address."`
	ContextTokens int    `yaml:"context_tokens" doc:"The most that one request to the model may hold. Default: 100000."`
	Instruction   string `yaml:"instruction" doc:"Given to the model as it is."`
}

type callerSection struct {
	TokenSHA256  string   `yaml:"token_sha256" doc:"mastbot token prints a token and this. A caller has either this or an issuer."`
	Issuer       string   `yaml:"issuer" doc:"The issuer of the JWTs that it shows."`
	When         string   `yaml:"when" doc:"A CEL condition on claims, which is required with an issuer."`
	Show         []string `yaml:"show" doc:"The claims to put on its cards and in its records."`
	Owner        string   `yaml:"owner" doc:"Who counts as the requester: an approver's name, a Slack ID, or none (default)."`
	Servers      []string `yaml:"servers" doc:"Default: all."`
	Tools        []string `yaml:"tools" doc:"Globs that narrow caller_tools for this caller. Default: all."`
	Hold         duration `yaml:"hold" doc:"How long a call through the gateway waits for its outcome. Default: 45s."`
	ReportWithin duration `yaml:"report_within" doc:"The deadline of a claim made through the API. Default: 1h."`
}

type issuerSection struct {
	URL        string   `yaml:"url" required:"true" doc:"What its tokens have as iss."`
	Audience   string   `yaml:"audience" required:"true" doc:"What its tokens must have in aud."`
	JWKSFile   string   `yaml:"jwks_file" doc:"A file with its keys. Default: they are found from url."`
	EmailClaim string   `yaml:"email_claim" doc:"The claim that holds a person's address in Slack. personal_tokens needs it."`
	Scopes     []string `yaml:"scopes" doc:"The scopes that an MCP client is told to ask for."`
}

type personalSection struct {
	Who     []string `yaml:"who" required:"true" doc:"Groups, approvers or everyone."`
	Servers []string `yaml:"servers" doc:"Default: all."`
	Tools   []string `yaml:"tools" doc:"Globs that narrow caller_tools for them. Default: all."`
	Issuer  string   `yaml:"issuer" doc:"An issuer whose JWTs they may show in place of a token."`
}

// personalEntries is a list that may also be written as its one entry.
type personalEntries []personalSection

func (e *personalEntries) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.SequenceNode {
		return node.Load((*[]personalSection)(e), yaml.WithKnownFields())
	}
	*e = make(personalEntries, 1)
	return node.Load(&(*e)[0], yaml.WithKnownFields())
}

type oauthSection struct {
	As           string   `yaml:"as" required:"true" enum:"person,bot" doc:"Whose account a call is made with: that of whoever asked, or one for everyone."`
	ClientID     string   `yaml:"client_id" doc:"Default: mastbot registers itself with the provider. ${VAR} is expanded."`
	ClientSecret string   `yaml:"client_secret" doc:"${VAR} is expanded."`
	Scopes       []string `yaml:"scopes" doc:"Default: those that the server names."`
}

type serverSection struct {
	Command            string            `yaml:"command" doc:"A program that speaks MCP on standard input and output."`
	Args               []string          `yaml:"args" doc:"${VAR} and ${VAR:-default} are expanded here, and in command, cwd, env, url and headers."`
	Dir                string            `yaml:"cwd" doc:"The program's working directory."`
	Env                map[string]string `yaml:"env" doc:"The program's environment, besides PATH, HOME and the locale. ${VAR} is expanded."`
	URL                string            `yaml:"url" doc:"A streamable HTTP endpoint. ${VAR} is expanded."`
	Headers            map[string]string `yaml:"headers" doc:"Sent to url. ${VAR} is expanded."`
	OAuth              *oauthSection     `yaml:"oauth" doc:"For a url that takes OAuth. People sign in with /mastbot signin."`
	Resources          bool              `yaml:"resources" doc:"Offers its resources and prompts through the gateway, as reads."`
	Tools              []string          `yaml:"tools" doc:"Globs for the tools that the agent sees. Default: all."`
	Prefix             string            `yaml:"prefix" doc:"Put before each tool's name."`
	TrustReadOnlyHints bool              `yaml:"trust_read_only_hints" doc:"A tool with readOnlyHint needs no approval."`
	Shared             bool              `yaml:"shared" doc:"Gives every caller the same session or process. A server that holds a port or a lock needs it."`
	Timeout            duration          `yaml:"timeout" doc:"For one call. Default: 5m."`
}

type policySection struct {
	OnMutation   string          `yaml:"on_mutation" enum:"require_approval,apply,dry_run"`
	ReadOnly     []readOnlyEntry `yaml:"read_only" doc:"Calls that need no approval: a tool glob, or tools and when."`
	LeaveToAgent []readOnlyEntry `yaml:"leave_to_agent" doc:"Calls of hooks that the coding agent's own checks decide: a tool glob, or tools and when."`
	Commands     commandsSection `yaml:"commands" doc:"The leading words of your own shell commands, by their effect."`
	Secrets      []string        `yaml:"secrets" doc:"Key names to mask, besides the built-in ones."`
	Deny         []denyEntry     `yaml:"deny" doc:"Calls that never run. Every key of an entry must match."`
	ShowResult   bool            `yaml:"show_result" doc:"Puts the output of callers' calls, and of direct and group messages, in Slack and the audit log."`
	Terms        terms           `yaml:",inline"`
	Rules        []ruleEntry     `yaml:"rules" doc:"The first that matches a call replaces the terms that it sets."`
}

type commandsSection struct {
	Read    []string `yaml:"read" doc:"They change nothing."`
	Local   []string `yaml:"local" doc:"They change only the machine that they run on."`
	Outside []string `yaml:"outside" doc:"They change something beyond it."`
}

type match struct {
	Tools []string `yaml:"tools" doc:"Globs on the tool's name."`
	When  string   `yaml:"when" doc:"A CEL condition on tool, args, server, caller, requester, now, origin, cwd, place and call_effect."`
}

// readOnlyEntry is an entry of read_only or leave_to_agent. It is a match that may also be written as a single tool glob.
type readOnlyEntry match

func (e *readOnlyEntry) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		e.Tools = []string{node.Value}
		return nil
	}
	return node.Load((*match)(e), yaml.WithKnownFields())
}

type denyEntry struct {
	Match  match  `yaml:",inline"`
	Call   string `yaml:"call" doc:"A glob on the full call key, such as delete(*name=kube-*."`
	Reason string `yaml:"reason"`
}

type terms struct {
	Channel             string           `yaml:"channel" doc:"The ID of the channel for cards."`
	Require             map[string]int   `yaml:"require" doc:"Seats, by group or approver, or requester for whoever asked. Default: any one approver."`
	RequesterMayApprove *bool            `yaml:"requester_may_approve" doc:"Default: true."`
	RemindAfter         duration         `yaml:"remind_after" doc:"Default: 15m."`
	Escalate            *escalateSection `yaml:"escalate"`
	ExpireAfter         duration         `yaml:"expire_after" doc:"Also how long an approved call may wait to start. Default: 4h."`
}

type escalateSection struct {
	After duration `yaml:"after" required:"true"`
	To    string   `yaml:"to" required:"true" doc:"A group or approver, who is told and may then fill any seat."`
}

type ruleEntry struct {
	Name       string            `yaml:"name" doc:"Shown in the audit record. Default: its position."`
	Match      match             `yaml:",inline"`
	Terms      terms             `yaml:",inline"`
	OnMutation string            `yaml:"on_mutation" enum:"require_approval,apply,dry_run" doc:"Replaces the policy's for these calls, unless that is dry_run."`
	ShowResult *bool             `yaml:"show_result" doc:"Replaces the policy's for these calls."`
	Repeatable bool              `yaml:"repeatable" doc:"These calls are safe to run twice, so a quick repeat through the gateway needs no person."`
	Preview    *previewSection   `yaml:"preview" doc:"A read-only call, made for the card and again just before the run."`
	Postcheck  *postcheckSection `yaml:"postcheck" doc:"A read-only call that follows a run, to see whether it worked."`
	Undo       *undoSection      `yaml:"undo" doc:"The call that takes a run back, which its card then offers."`
}

type postcheckSection struct {
	Tool   string   `yaml:"tool" required:"true"`
	Args   string   `yaml:"args" doc:"CEL that gives its arguments."`
	Absent string   `yaml:"absent" doc:"An error that matches this regular expression makes result null."`
	Until  string   `yaml:"until" required:"true" doc:"A CEL condition on result. The read is repeated until it holds."`
	Show   string   `yaml:"show" doc:"CEL for a value that the card and the agent are given."`
	Within duration `yaml:"within" doc:"How long to keep trying. Default: 2m."`
}

type undoSection struct {
	Tool string `yaml:"tool" required:"true"`
	Args string `yaml:"args" doc:"CEL that gives its arguments, from args and from before, which is the preview's result."`
}

type previewSection struct {
	Tool   string      `yaml:"tool" required:"true"`
	Args   string      `yaml:"args" doc:"CEL that gives its arguments."`
	Absent string      `yaml:"absent" doc:"An error that matches this regular expression makes result null."`
	Diff   diffSection `yaml:"diff" doc:"CEL for the change that the card leads with."`
	Text   string      `yaml:"text" doc:"CEL for a text that the card shows as it is, such as a dry run's."`
	Pin    pin         `yaml:"pin" doc:"CEL for a value that must not change between card and run. Default: what the card showed of diff.from. false checks nothing."`
}

// pin holds a CEL expression, or the text "false" if nothing is to be checked.
type pin string

func (p *pin) UnmarshalYAML(node *yaml.Node) error {
	*p = pin(node.Value)
	if node.Kind != yaml.ScalarNode {
		return errors.New("pin must be a CEL expression, or false")
	}
	return nil
}

// diffSection holds two CEL expressions: one for the value as it is now, and one for what the call would make it.
type diffSection struct {
	From string `yaml:"from" required:"true"`
	To   string `yaml:"to" required:"true"`
}

// duration is written in the form that ParseDuration reads. Zero means that the key was left out.
type duration time.Duration

func (d *duration) UnmarshalYAML(node *yaml.Node) error {
	value, err := ParseDuration(node.Value)
	*d = duration(value)
	return err
}

// leadingDays matches the 1d of 1d12h.
var leadingDays = lazy.Regexp(`^(\d{1,4})d`)

// ParseDuration reads a positive Go duration, which may begin with a number of days: 90s, 4h, 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	// Go's durations have no days, so 1d12h is first rewritten as 24h12h.
	inHours := leadingDays().ReplaceAllStringFunc(text, func(part string) string {
		days, _ := strconv.Atoi(strings.TrimSuffix(part, "d"))
		return strconv.Itoa(24*days) + "h"
	})
	d, err := time.ParseDuration(inHours)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a duration above zero, such as 90s, 15m, 4h or 1d", text)
	}
	return d, nil
}
