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
	Server // its settings
	name   string
	log    *slog.Logger
	reads  largeReads
	// changed wakes [Set.watch], which then lists the server's tools again.
	changed chan struct{}
	// greeting is the server's answer to the handshake of the bot's own session. It holds the server's instructions.
	greeting    atomic.Pointer[mcp.InitializeResult]
	credentials atomic.Pointer[Credentials] // gives OAuth tokens; nil until [Set.UseCredentials]
	// readOnlyByTool holds a bool for each prefixed name: whether every signed-in person's list has marked it read-only.
	readOnlyByTool sync.Map
	// failedAt maps an OnBehalfOf to the time when the server last failed to give them their tools or its instructions.
	failedAt sync.Map
	up       atomic.Bool // the last listing of its tools worked
	// own is the bot's own client. It lists the tools, and makes every call that gets no client of its own.
	own           *client
	callerClients // the clients of callers, and of people who sign in
}

func newServer(name string, settings Server, log *slog.Logger) *server {
	s := &server{Server: settings, name: name, log: log, reads: newLargeReads(), changed: make(chan struct{}, 1)}
	s.own = &client{server: s}
	s.byCaller = map[OnBehalfOf]*callerClient{}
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
	encoded := jsonval.Compact(jsonval.Object{"command": s.Command, "args": s.Args, "env": s.Env, "headers": s.Headers})
	settings, _, _ := jsonval.Decode([]byte(encoded))
	// Learn takes what is clearly a secret. WithSecretsOf adds the secrets that read like ordinary words.
	secrets := mask.Mask{}.Learn(settings).WithSecretsOf(settings)
	for name, value := range s.Headers {
		// A server may quote a token without its scheme, such as Bearer.
		if _, token, _ := strings.Cut(value, " "); strings.EqualFold(name, "Authorization") {
			secrets = secrets.WithSecrets(token)
		}
	}
	return secrets.Text(text)
}

// stderrForLog returns the end of what a child wrote to its standard error, on one line and without secrets. A failing
// program often prints its arguments. Those are built from the server's Variables, the values of the ${NAME}s in its
// configuration, and any of them may be a secret. So each variable's value is replaced by ${NAME}.
func (s *server) stderrForLog(stderr *tail) string {
	const (
		shortestValue = 4   // a shorter value would match too much ordinary text
		maxLength     = 500 // of the result, in bytes
	)
	text := stderr.String()
	values := slices.Collect(maps.Values(s.Variables))
	longestFirst := func(a, b string) int { return len(s.Variables[b]) - len(s.Variables[a]) }
	for _, name := range slices.SortedFunc(maps.Keys(s.Variables), longestFirst) {
		if value := s.Variables[name]; len(value) >= shortestValue {
			text = strings.ReplaceAll(text, value, "${"+name+"}")
		}
	}
	text = mask.Mask{}.WithSecrets(values...).Text(text) // for the values in encoded form
	text = strings.Join(strings.Fields(s.redact(text)), " ")
	return strings.ToValidUTF8(text[max(0, len(text)-maxLength):], "")
}

// offers reports whether the server's Tools setting lets a tool through. tool is the server's own name for it, before
// mastbot adds the configured Prefix.
func (s *server) offers(tool string) bool {
	return s.Tools == nil || slices.ContainsFunc(s.Tools, func(pattern string) bool { return plaintext.Glob(pattern, tool) })
}

// list asks the server for the tools that are the same for everyone. There are none if each person uses the server
// with their own account.
func (s *server) list(ctx context.Context) ([]*Tool, error) {
	if s.eachPersonSignsIn() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	session, err := s.own.pingedSession(ctx)
	if err != nil {
		return nil, err
	}
	return waitOrAbandon(ctx, func() ([]*Tool, error) { return s.own.listTools(ctx, session) })
}

// maxToolPages bounds a list whose cursors never end.
const maxToolPages = 100

// listTools asks the server for its tools, page by page. It returns those that the configuration lets through, and
// remembers them in the session.
func (c *client) listTools(ctx context.Context, session *connection) (tools []*Tool, _ error) {
	s := c.server
	listed := map[string]bool{}
	cursor := ""
	for range maxToolPages {
		page, err := session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, errors.New("cannot list tools: " + c.redact(err.Error()))
		}
		countBefore := len(listed)
		for _, spec := range page.Tools {
			if !listed[spec.Name] && s.offers(spec.Name) {
				spec.Description = string(c.withoutAccessTokens([]byte(spec.Description)))
				schema := json.RawMessage(jsonval.Compact(spec.InputSchema))
				repeatedInHeaders := headerArgsIn(spec.InputSchema)
				tools = append(tools, &Tool{Spec: spec, Schema: schema, server: s, headerArgs: repeatedInHeaders})
			}
			listed[spec.Name] = true
		}
		// Some servers give the same page for ever. An empty page with a new cursor does not count as a repeat.
		nothingNew := len(listed) == countBefore
		repeatsItself := nothingNew && (len(page.Tools) > 0 || page.NextCursor == cursor)
		if page.NextCursor == "" || repeatsItself {
			if s.eachPersonSignsIn() {
				s.noteHints(tools)
			}
			session.listedAt.Store(time.Now().Unix())
			session.tools.Store(&tools)
			return tools, nil
		}
		cursor = page.NextCursor
	}
	return nil, fmt.Errorf("cannot list tools: the list has more than %d pages", maxToolPages)
}
