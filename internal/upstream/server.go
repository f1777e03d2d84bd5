package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// server is one configured MCP server, with the clients that are connected to it.
type server struct {
	Server
	name        string
	log         *slog.Logger
	changed     chan struct{}                        // asks for the tools to be listed again
	greeting    atomic.Pointer[mcp.InitializeResult] // of the bot's own session
	credentials atomic.Pointer[Credentials]
	// hints says, by a tool's name, whether every signed-in person's list has marked that tool as read-only.
	hints sync.Map
	// failedAt says, by Who, when the server last failed to give that person their tools or its instructions.
	failedAt sync.Map
	up       atomic.Bool
	// own is the bot's own client. It lists the tools, and makes every call that gets no client of its own.
	own *client
	callerClients
}

func newServer(name string, settings Server, log *slog.Logger) *server {
	s := &server{Server: settings, name: name, log: log, changed: make(chan struct{}, 1)}
	s.own = &client{server: s}
	s.byCaller = map[Who]*callerClient{}
	return s
}

// listAgain asks for the server's tools to be listed again in the background. It never blocks.
func (s *server) listAgain() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// redact takes the server's address and credentials out of a text.
func (s *server) redact(text string) string {
	if s.URL != "" {
		text = strings.ReplaceAll(text, s.URL, "the server's URL")
	}
	// The settings go through JSON, since a Mask learns secrets from JSON values.
	given, _, _ := jsonval.Decode([]byte(jsonval.Compact(jsonval.Object{"command": s.Command, "args": s.Args, "env": s.Env, "headers": s.Headers})))
	return mask.Mask{}.Learn(given).Around(given).Text(text)
}

// lastWords is the end of what a child wrote to its standard error, on one line. A failing program often prints
// its arguments, and any variable may be a secret, so each one's name stands in place of its value.
func (s *server) lastWords(stderr *tail) string {
	const shortestValue, longest = 4, 500
	text := stderr.String()
	values := slices.Collect(maps.Values(s.Variables))
	longestFirst := func(a, b string) int { return len(s.Variables[b]) - len(s.Variables[a]) }
	for _, name := range slices.SortedFunc(maps.Keys(s.Variables), longestFirst) {
		if value := s.Variables[name]; len(value) >= shortestValue {
			text = strings.ReplaceAll(text, value, "${"+name+"}")
		}
	}
	text = mask.Mask{}.Knowing(values...).Text(text) // for the values in encoded form
	text = strings.Join(strings.Fields(s.redact(text)), " ")
	return strings.ToValidUTF8(text[max(0, len(text)-longest):], "")
}

func (s *server) offers(tool string) bool {
	return s.Tools == nil || slices.ContainsFunc(s.Tools, func(pattern string) bool { return plaintext.Glob(pattern, tool) })
}

// list returns the tools that are the same for everyone. A server that people use as themselves has none.
func (s *server) list(ctx context.Context) ([]*Tool, error) {
	if s.asPerson() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	session, err := s.own.live(ctx)
	if err != nil {
		return nil, err
	}
	return within(ctx, func() ([]*Tool, error) { return s.own.offered(ctx, session) })
}

// maxToolPages bounds a list whose cursors never end.
const maxToolPages = 100

// offered lists a session's tools that the configuration lets through, and remembers them in the session.
func (c *client) offered(ctx context.Context, session *connection) (tools []*Tool, _ error) {
	s := c.server
	listed := map[string]bool{}
	cursor := ""
	for range maxToolPages {
		page, err := session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, errors.New("cannot list tools: " + c.redact(err.Error()))
		}
		known := len(listed)
		for _, spec := range page.Tools {
			if !listed[spec.Name] && s.offers(spec.Name) {
				spec.Description = string(c.withoutTokens([]byte(spec.Description)))
				schema := json.RawMessage(jsonval.Compact(spec.InputSchema))
				tools = append(tools, &Tool{Spec: spec, Schema: schema, server: s, headerArgs: headerArgsIn(spec.InputSchema)})
			}
			listed[spec.Name] = true
		}
		// A server that keeps giving the same page has no more.
		if page.NextCursor == "" || len(listed) == known && (len(page.Tools) > 0 || page.NextCursor == cursor) {
			if s.asPerson() {
				s.noteHints(tools)
			}
			session.listed.Store(time.Now().Unix())
			session.tools.Store(&tools)
			return tools, nil
		}
		cursor = page.NextCursor
	}
	return nil, fmt.Errorf("cannot list tools: the list has more than %d pages", maxToolPages)
}
