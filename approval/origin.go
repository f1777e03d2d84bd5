package approval

// Origin says how a call came to mastbot.
type Origin string

// The origins. FromAPI and FromHook both come through the HTTP API, and the caller itself says which it is.
const (
	FromAgent   Origin = "agent"   // the hosted agent, whose conversation runs the call
	FromGateway Origin = "gateway" // an MCP client, for which mastbot runs the call
	FromAPI     Origin = "api"     // a program that runs the call itself
	FromHook    Origin = "hook"    // a coding agent's hook; the agent runs the call itself
)

// Origins lists every Origin.
var Origins = []Origin{FromAgent, FromGateway, FromAPI, FromHook}

// CallerRuns reports whether the caller runs such a call itself once it is approved. Otherwise mastbot runs it.
func (o Origin) CallerRuns() bool { return o == FromAPI || o == FromHook }
