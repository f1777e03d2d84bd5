package gateway

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/policy"
)

func TestTheListOfToolsHidesTheBotsCredentials(t *testing.T) {
	const secret = "Zq8vK2mXw7Lp4Rt9Yb3Nc6Hd1Fg5Js0A"
	server := mcp.NewServer(&mcp.Implementation{Name: "ops"}, nil)
	schema := jsonval.Object{"type": "object", "properties": jsonval.Object{"login": jsonval.Object{"default": secret}}}
	server.AddTool(&mcp.Tool{Name: "restart", Description: "Logs in with " + secret, InputSchema: schema}, nil)
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer web.Close()
	servers, connectErr := upstream.Connect(t.Context(), map[string]upstream.Server{"ops": {URL: web.URL}}, slog.New(slog.DiscardHandler))
	rules, policyErr := policy.New(policy.Config{Approvers: map[string]string{"ana": "ana"}, Defaults: policy.Terms{Channel: "cards"}})
	if err := errors.Join(connectErr, policyErr); err != nil {
		t.Fatal(err)
	}
	defer servers.Close()
	g := New(Config{Policy: rules, Servers: servers, Mask: mask.Mask{}.WithSecrets(secret)})
	list := jsonval.Compact(g.offeredTools(t.Context(), tokens.Holder{Name: "a"})[0])
	if strings.Contains(list, secret) || !strings.Contains(list, "Logs in with") || !strings.Contains(list, reasonArgument) {
		t.Errorf("the tool is offered as %s", list)
	}
}
