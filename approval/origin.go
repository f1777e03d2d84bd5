package approval

// Origin says how a call came to mastbot.
type Origin string

// The origins. A caller says for itself which of the last two it is.
const (
	FromAgent   Origin = "agent"   // the hosted agent, whose conversation runs the call
	FromGateway Origin = "gateway" // an MCP client, for which mastbot runs the call
	FromAPI     Origin = "api"     // a program that runs the call itself
	FromHook    Origin = "hook"    // a coding agent's hook; the agent runs the call itself
)

// Origins lists every Origin.
var Origins = []Origin{FromAgent, FromGateway, FromAPI, FromHook}

// CallerRuns reports whether such a call is to a tool of the caller's own, and not to one that mastbot calls.
func (o Origin) CallerRuns() bool { return o == FromAPI || o == FromHook }
