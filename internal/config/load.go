package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/mastbot/mastbot/policy"
)

const maxFileBytes = 1 << 20

// topOfFile is the path of the file's root node.
const topOfFile = ""

// File is a checked mastbot.yaml. Get one from [Load] or [Parse].
type File struct {
	// These come from the agent section, with no defaults filled in. Model is "" if the file has no agent.
	Provider, API, Model, BaseURL string
	ContextTokens                 int
	Instruction                   string

	// Policy is known to pass [Compile], which checks its rules and the form of its Slack IDs.
	Policy policy.Config

	path    string
	root    yaml.Node                // kept to find the line of a fault
	servers map[string]serverSection // as written, with no variable expanded
}

// Load reads and checks a file of at most 1 MiB. The error has one line for each fault, with its place in the
// file. A fault in the YAML itself is reported first, and hides any in the settings.
func Load(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; name the configuration file with --config", err)
	}
	return Parse(path, text)
}

// Parse is [Load] for text that has been read already. path serves only to name the file in errors.
func Parse(path string, text []byte) (*File, error) {
	f := &File{path: path}
	doc, err := f.decode(text)
	if err != nil {
		return nil, err
	}
	agent := cmp.Or(doc.Agent, &agentSection{})
	f.Provider = agent.Provider
	f.API = agent.API
	f.Model = strings.TrimSpace(agent.Model)
	f.BaseURL = agent.BaseURL
	f.ContextTokens = agent.ContextTokens
	f.Instruction = agent.Instruction
	f.servers = doc.MCPServers
	f.Policy = doc.toPolicy()

	faults := blankFaults(&f.root, topOfFile)
	// The agent may be left out only if there are callers or personal tokens.
	hasCallers := len(doc.Callers) > 0 || doc.PersonalTokens != nil
	if doc.Agent != nil || !hasCallers {
		faults = append(faults, agent.fault())
	}
	for _, name := range slices.Sorted(maps.Keys(f.servers)) {
		if problem := f.servers[name].problem(); problem != "" {
			faults = append(faults, &policy.Error{Path: "mcp_servers." + name, Problem: problem})
		}
	}
	faults = append(faults, f.checkPolicy())
	if err := errors.Join(faults...); err != nil {
		return nil, f.Locate(err)
	}
	return f, nil
}

// decode reads the YAML twice: into f.root, which keeps the line numbers, and into a document. Before each reading it
// looks for what pasting from a web page or a chat leaves in a file, such as a Markdown fence or a curly quote.
func (f *File) decode(text []byte) (doc document, _ error) {
	if err := PasteFault(f.path, text); err != nil {
		return doc, err
	}
	if err := yaml.Load(text, &f.root); err != nil {
		return doc, f.explainYAMLError(err)
	}
	if err := errors.Join(pastedValues(&f.root, topOfFile)...); err != nil {
		return doc, f.Locate(err)
	}
	if err := yaml.Load(text, &doc, yaml.WithKnownFields()); err != nil {
		return doc, f.explainYAMLError(err)
	}
	return doc, nil
}

// checkPolicy returns an error if f.Policy does not compile, or names a server that the file does not have.
func (f *File) checkPolicy() error {
	rules, err := Compile(f.Policy)
	if err != nil {
		return err
	}
	return rules.CheckServers(slices.Collect(maps.Keys(f.servers)))
}

// fault returns the first thing that is wrong with the section, or nil.
func (a agentSection) fault() error {
	const fewestTokens = 1000
	isOpenAIsAPI := a.API == "responses" || a.API == "chat_completions"
	switch {
	case strings.TrimSpace(a.Model) == "":
		return &policy.Error{Path: "agent.model", Problem: "is required: a model's name, such as gemini-3.8-flash"}
	case !slices.Contains([]string{"", "gemini", "openai", "anthropic"}, a.Provider):
		return &policy.Error{
			Path:    "agent.provider",
			Problem: "must be gemini, openai or anthropic; for LiteLLM, vLLM or Ollama, use openai with base_url",
		}
	case a.API != "" && (a.Provider != "openai" || !isOpenAIsAPI):
		return &policy.Error{Path: "agent.api", Problem: "goes with the provider openai, and must be responses or chat_completions"}
	case a.BaseURL != "" && !isWebAddress(a.BaseURL):
		return &policy.Error{Path: "agent.base_url", Problem: notWebAddress}
	case a.ContextTokens != 0 && a.ContextTokens < fewestTokens:
		return &policy.Error{Path: "agent.context_tokens", Problem: fmt.Sprint("must be at least ", fewestTokens)}
	}
	return nil
}

const notWebAddress = "must begin with http:// or https://, and name a host"

func isWebAddress(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// problem says which of a server's keys are missing or do not go together, or returns "".
func (s serverSection) problem() string {
	switch {
	case (s.Command == "") == (s.URL == ""):
		return "needs either command or url"
	case s.Command != "" && s.Headers != nil:
		return "headers go with url, not with command"
	case s.URL != "" && (s.Args != nil || s.Env != nil || s.Dir != ""):
		return "args, env and cwd go with command, not with url"
	case s.OAuth == nil:
		return "" // the other cases are all about oauth
	case s.URL == "":
		return "oauth goes with url, not with command"
	case s.OAuth.As != "person" && s.OAuth.As != "bot":
		return "oauth needs `as: person`, for the account of whoever asks, or `as: bot`, for one account"
	case s.OAuth.As == "person" && s.Shared: // all callers would use one session with the server
		return "a server that people sign in to as themselves cannot be shared"
	case s.OAuth.ClientSecret != "" && s.OAuth.ClientID == "":
		return "oauth.client_secret needs client_id"
	}
	return ""
}

// toPolicy copies the document's settings into a policy.Config. It checks nothing.
func (d document) toPolicy() policy.Config {
	c := policy.Config{
		Approvers:      d.Approvers,
		Groups:         d.Groups,
		Requesters:     d.Requesters,
		CallerTools:    d.CallerTools,
		ApproverTokens: d.ApproverTokens,
		OnMutation:     d.Policy.OnMutation,
		Commands:       policy.Commands(d.Policy.Commands),
		Secrets:        d.Policy.Secrets,
		ShowResult:     d.Policy.ShowResult,
		Defaults:       d.Policy.Terms.toPolicy(),
	}
	for _, entry := range d.PersonalTokens {
		c.PersonalTokens = append(c.PersonalTokens, policy.PersonalTokens(entry))
	}
	for name, issuer := range d.Issuers {
		if c.Issuers == nil {
			c.Issuers = map[string]policy.Issuer{}
		}
		c.Issuers[name] = policy.Issuer(issuer)
	}
	for name, s := range d.Callers {
		if c.Callers == nil {
			c.Callers = map[string]policy.Caller{}
		}
		c.Callers[name] = policy.Caller{
			TokenSHA256:  s.TokenSHA256,
			Issuer:       s.Issuer,
			When:         s.When,
			Show:         s.Show,
			Owner:        s.Owner,
			Servers:      s.Servers,
			Tools:        s.Tools,
			Hold:         time.Duration(s.Hold),
			ReportWithin: time.Duration(s.ReportWithin),
		}
	}
	for _, e := range d.Policy.ReadOnly {
		c.ReadOnly = append(c.ReadOnly, policy.Match(e))
	}
	if d.Policy.LeaveToAgent != nil {
		// An empty list must not become nil, since a hook's call is then denied unless caller_tools lists its tool.
		c.LeaveToAgent = []policy.Match{}
	}
	for _, e := range d.Policy.LeaveToAgent {
		c.LeaveToAgent = append(c.LeaveToAgent, policy.Match(e))
	}
	for _, e := range d.Policy.Deny {
		c.Deny = append(c.Deny, policy.Deny{Match: policy.Match(e.Match), Call: e.Call, Reason: e.Reason})
	}
	for _, e := range d.Policy.Rules {
		c.Rules = append(c.Rules, e.toPolicy())
	}
	return c
}

func (e ruleEntry) toPolicy() policy.Rule {
	rule := policy.Rule{
		Name:       e.Name,
		Match:      policy.Match(e.Match),
		Terms:      e.Terms.toPolicy(),
		OnMutation: e.OnMutation,
		Undo:       (*policy.Undo)(e.Undo),
		ShowResult: e.ShowResult,
		Repeatable: e.Repeatable,
	}
	if p := e.Preview; p != nil {
		rule.Preview = &policy.Preview{
			Tool:   p.Tool,
			Args:   p.Args,
			Absent: p.Absent,
			From:   p.Diff.From,
			To:     p.Diff.To,
			Text:   p.Text,
			Pin:    string(p.Pin),
		}
	}
	if p := e.Postcheck; p != nil {
		rule.Postcheck = &policy.Postcheck{
			Tool:   p.Tool,
			Args:   p.Args,
			Absent: p.Absent,
			Until:  p.Until,
			Show:   p.Show,
			Within: time.Duration(p.Within),
		}
	}
	return rule
}

func (t terms) toPolicy() policy.Terms {
	out := policy.Terms{
		Channel:             t.Channel,
		Require:             t.Require,
		RequesterMayApprove: t.RequesterMayApprove,
		RemindAfter:         time.Duration(t.RemindAfter),
		ExpireAfter:         time.Duration(t.ExpireAfter),
	}
	if t.Escalate != nil {
		out.Escalate = &policy.Escalation{After: time.Duration(t.Escalate.After), To: t.Escalate.To}
	}
	return out
}
