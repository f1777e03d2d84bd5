package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Besides tools, an MCP server may have resources, which are documents to read, and prompts. This file gets those from
// the servers, so that the gateway can pass them on to a caller. They are only read, so they need no approval.

// maxListed bounds one server's list of resources, of templates or of prompts.
const maxListed = 5000

// ErrNotOffered is the error for a resource or a prompt that none of a caller's servers offers.
var ErrNotOffered = errors.New("no server offers that here; a server's resources and prompts are offered only if it has resources: true in mastbot's configuration")

// Library is the resources and the prompts that one caller may read.
type Library struct {
	servers []*server
	who     OnBehalfOf
}

// Library covers the servers that are configured with resources: true, and that mayUse allows.
func (s *Set) Library(who OnBehalfOf, mayUse func(server string) bool) Library {
	isExcluded := func(srv *server) bool { return !srv.Resources || !mayUse(srv.name) }
	return Library{servers: slices.DeleteFunc(slices.Clone(s.servers), isExcluded), who: who}
}

// IsEmpty reports whether no server is in the library.
func (l Library) IsEmpty() bool { return len(l.servers) == 0 }

// askServer makes one request in the session that who has with a server. Neither the answer nor the error holds their
// OAuth token.
func askServer[T any](
	ctx context.Context, srv *server, who OnBehalfOf, request func(context.Context, *connection) (T, error),
) (answer T, _ error) {
	c, done, err := srv.clientFor(ctx, who)
	if err != nil {
		return answer, err
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(srv.Timeout, time.Minute))
	defer cancel()
	session, err := c.pingedSession(ctx)
	if err != nil {
		return answer, err
	}
	given, err := waitOrAbandon(ctx, func() (T, error) { return request(ctx, session) })
	if err != nil {
		return answer, errors.New(c.redact(err.Error()))
	}
	// The answer goes through JSON, so that a token is masked whichever field holds it.
	masked := c.withoutAccessTokens([]byte(jsonval.Compact(given)))
	err = json.Unmarshal(masked, &answer)
	return answer, err
}

// gather calls list on each server of the library, and joins the lists. Errors are dropped: a server that fails, or has
// no such list, adds only what it gave before the error.
func gather[T any](ctx context.Context, l Library, list func(context.Context, *server, *connection) iter.Seq2[*T, error]) []*T {
	all := []*T{}
	for _, srv := range l.servers {
		items, _ := askServer(ctx, srv, l.who, func(ctx context.Context, session *connection) (items []*T, _ error) {
			for item, err := range list(ctx, srv, session) {
				if err != nil || len(items) == maxListed {
					break
				}
				items = append(items, item)
			}
			return items, nil
		})
		all = append(all, items...)
	}
	return withoutNulls(all)
}

// withoutNulls deletes the items that a server gave as null, which the SDK lets through.
func withoutNulls[T any](items []*T) []*T {
	return slices.DeleteFunc(items, func(item *T) bool { return item == nil })
}

// Resources lists the resources, under their own URIs.
func (l Library) Resources(ctx context.Context) []*mcp.Resource {
	return gather(ctx, l, func(ctx context.Context, _ *server, session *connection) iter.Seq2[*mcp.Resource, error] {
		return session.Resources(ctx, nil)
	})
}

// Templates lists the templates of resources.
func (l Library) Templates(ctx context.Context) []*mcp.ResourceTemplate {
	return gather(ctx, l, func(ctx context.Context, _ *server, session *connection) iter.Seq2[*mcp.ResourceTemplate, error] {
		return session.ResourceTemplates(ctx, nil)
	})
}

// Prompts lists the prompts. Each one's name begins with its server's configured Prefix, as the names of its tools do.
func (l Library) Prompts(ctx context.Context) []*mcp.Prompt {
	return gather(ctx, l, func(ctx context.Context, srv *server, session *connection) iter.Seq2[*mcp.Prompt, error] {
		return func(yield func(*mcp.Prompt, error) bool) {
			for prompt, err := range session.Prompts(ctx, nil) {
				if prompt != nil {
					// The name is changed in a copy, since the original is the SDK's.
					prompt = new(*prompt)
					prompt.Name = srv.Prefix + prompt.Name
				}
				if !yield(prompt, err) {
					return
				}
			}
		}
	})
}

// firstAnswer asks the library's servers in the order of their names, and returns the first answer. request returns
// nil and nil to skip a server. With no answer, the error joins those of the servers, or else is ErrNotOffered.
func firstAnswer[T any](
	ctx context.Context, l Library, request func(context.Context, *server, *connection) (*T, error),
) (*T, error) {
	var failures error
	for _, srv := range l.servers {
		answer, err := askServer(ctx, srv, l.who, func(ctx context.Context, session *connection) (*T, error) {
			return request(ctx, srv, session)
		})
		if err == nil && answer != nil {
			return answer, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, cmp.Or(failures, ErrNotOffered)
}

// Read reads a resource from the first server that has it.
func (l Library) Read(ctx context.Context, uri string) (*mcp.ReadResourceResult, error) {
	result, err := firstAnswer(ctx, l, func(ctx context.Context, _ *server, session *connection) (*mcp.ReadResourceResult, error) {
		return session.ReadResource(ctx, &mcp.ReadResourceParams{URI: uri})
	})
	if err == nil {
		result.Contents = withoutNulls(result.Contents)
	}
	return result, err
}

// Prompt gets a prompt by the name that [Library.Prompts] gives it.
func (l Library) Prompt(ctx context.Context, name string, args map[string]string) (*mcp.GetPromptResult, error) {
	result, err := firstAnswer(ctx, l, func(ctx context.Context, srv *server, session *connection) (*mcp.GetPromptResult, error) {
		unprefixed, hasPrefix := strings.CutPrefix(name, srv.Prefix)
		if !hasPrefix {
			return nil, nil
		}
		return session.GetPrompt(ctx, &mcp.GetPromptParams{Name: unprefixed, Arguments: args})
	})
	if err == nil {
		result.Messages = withoutNulls(result.Messages)
	}
	return result, err
}
