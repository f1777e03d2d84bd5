// Package approval defines what every other part of mastbot talks about: a call and its digest, a request and
// its states, seats and votes, and audit records. It does no I/O.
//
// A [Call] and a [Request] hold real arguments, secrets included. A [View], a [Card] and a [Record] are
// masked, and are what people may be shown.
//
// Start with [Call], [Request] and [State]. A [Plan] is the requests that were proposed together, and each is
// one of its steps.
package approval

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// Limits on the arguments of one call.
const (
	maxArgsBytes = 1 << 20
	maxArgsDepth = 32
)

// Args is a JSON object as encoding/json decodes it.
type Args = map[string]any

// Call is one use of a tool by an agent.
type Call struct {
	Agent  string `json:"agent"`            // the name of the ADK agent that made it; "" for a caller's call
	Server string `json:"server,omitempty"` // the MCP server, if the tool has one
	Tool   string `json:"tool"`
	Args   Args   `json:"args"`
	Caller string `json:"caller,omitempty"` // the outside agent or script; "" for the hosted agent
	Dir    string `json:"cwd,omitempty"`    // where a caller will run it
	// Place and Files are what a caller says of where it will run the call, and of the files that the call uses.
	Place Place  `json:"place,omitempty"`
	Files []File `json:"files,omitempty"`

	// The rest are the circumstances that policy may look at. They are left out of the call's JSON and its Digest.
	Origin      Origin    `json:"-"`
	Requester   string    `json:"-"` // the person who counts as asking, as [Person.String] names them; "" for none
	At          time.Time `json:"-"` // when it was asked for
	RequesterID string    `json:"-"` // the requester's Slack ID
}

// AskedBy returns a copy of the call with Requester, RequesterID and At set. requester is nil if no person asked.
func (c Call) AskedBy(requester *Person, at time.Time) Call {
	c.Requester = ""
	c.RequesterID = ""
	c.At = at
	if requester != nil {
		c.Requester = requester.String()
		c.RequesterID = requester.SlackID
	}
	return c
}

// PersonalPrefix begins the name of a caller that is a person's own agent.
const PersonalPrefix = "personal:"

// Asker is the Slack ID of the person who made the call themselves, by writing to the hosted agent or through an
// agent of their own. It is "" for anyone else, such as a pipeline that only has an owner.
func (c Call) Asker() string {
	if c.Caller == "" || strings.HasPrefix(c.Caller, PersonalPrefix) {
		return c.RequesterID
	}
	return ""
}

// Key renders the whole call as text, as in tool(a=1, name=web): names sorted, top-level strings bare, other values
// as compact JSON. Two different calls can have the same Key, so use the Digest to tell calls apart.
func (c Call) Key() string { return c.render(math.MaxInt) }

// ShortKey is Key with long values cut, for display.
func (c Call) ShortKey() string { return c.render(120) }

// render writes the call as Key describes. A value longer than limit is cut, and its full size is given.
func (c Call) render(limit int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(c.Args)) {
		value := jsonval.StringOrJSON(c.Args[name])
		if cut := plaintext.Clip(value, limit); cut != value {
			value = fmt.Sprintf("%s(%d bytes)", cut, len(value))
		}
		parts = append(parts, name+"="+value)
	}
	return c.Tool + "(" + strings.Join(parts, ", ") + ")"
}

// Digest identifies the call: agent or caller, server, tool, folder, place, files and every argument. Digests
// are shown to people, so salt must be secret. Otherwise someone could use a digest to test a guess at a masked value.
func (c Call) Digest(salt string) string {
	if c.Args == nil {
		c.Args = Args{}
	}
	return Digest(salt, c)
}

// Digest is the salted SHA-256 of a JSON value, in hex.
func Digest(salt string, value any) string {
	sum := sha256.Sum256([]byte(jsonval.Compact([]any{salt, value})))
	return hex.EncodeToString(sum[:])
}

// Normalize returns a deep copy of args that holds only JSON's own types and is never nil. It refuses arguments past
// the limits, and numbers so large that decoding may have rounded them.
func Normalize(args Args) (Args, error) {
	text, err := jsonval.Encode(args)
	if err != nil {
		return nil, fmt.Errorf("the arguments are not JSON: %w", err)
	}
	if size := len(text); size > maxArgsBytes {
		return nil, fmt.Errorf("the arguments are %d bytes; the limit is 1 MiB", size)
	}
	var clean Args
	if err := json.Unmarshal([]byte(text), &clean); err != nil {
		return nil, fmt.Errorf("the arguments are not JSON: %w", err)
	}
	if clean == nil {
		return Args{}, nil
	}
	problems := schema.FieldErrors{}
	for name, value := range clean {
		if problem := outOfBounds(value, 1); problem != "" {
			problems[name] = problem
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return clean, nil
}

// outOfBounds says which limit a value breaks, or is "" if it breaks none.
func outOfBounds(value any, depth int) string {
	if depth > maxArgsDepth {
		return fmt.Sprintf("is nested more than %d levels deep", maxArgsDepth)
	}
	if n, ok := value.(float64); ok && math.Abs(n) >= 1<<53 {
		return "holds a number of 2^53 or more, which JSON would round"
	}
	for _, child := range jsonval.Children(value) {
		if problem := outOfBounds(child, depth+1); problem != "" {
			return problem
		}
	}
	return ""
}

// Class is what policy makes of a call.
type Class string

// The classes. Anything that is not known to be read-only is mutating.
const (
	Mutating Class = "mutating"
	ReadOnly Class = "read-only"
	Denied   Class = "denied"
	// LeftToAgent is for a hook's call that the coding agent's own permission checks decide.
	LeftToAgent Class = "left to the agent"
)

// Ruling is policy's answer about one call: its class and, if it is denied, the reason.
type Ruling struct {
	Class  Class
	Reason string
	// OnMutation is the on_mutation setting of a mutating call's rule: "require_approval", "apply" or "dry_run".
	// It is "" if the rule has none, and the policy's general setting holds.
	OnMutation string
}
