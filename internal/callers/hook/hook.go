// Package hook is the command that a coding agent runs before and after each of its own tool calls.
//
// Before a call, it passes whatever its copy of the policy leaves to the agent. For any other call it asks the bot's
// approvals API, waits for the verdict and claims the request. Any error blocks the call. After a call, it reports how
// the call ended. The two runs are separate processes, so the first leaves a ticket in a file for the second.
//
// Start with [Hook.Run]. [Agents] holds what differs from one coding agent to the next.
package hook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/client"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/work/queue"
)

const (
	// awayLimit is how long the hook retries a call that the bot does not answer.
	awayLimit = 30 * time.Second
	// pollFor is how long one poll waits for a verdict. It is shorter than awayLimit, to leave time for a retry.
	pollFor      = 10 * time.Second
	maxInput     = 64 << 20        // bytes of an event
	resultKept   = 256 << 10       // bytes of a result that are reported
	gatewayName  = "mastbot"       // the gateway's name among an agent's MCP servers
	tidyUpWithin = 3 * time.Second // for ending a request that the hook gives up on
)

// event is what an agent gives its hook.
type event struct {
	Name     string          `json:"hook_event_name"`
	Session  string          `json:"session_id"`
	Turn     string          `json:"turn_id"`
	CallID   string          `json:"tool_use_id"`
	Dir      string          `json:"cwd"`
	Tool     string          `json:"tool_name"`
	Input    approval.Args   `json:"tool_input"`
	Response json.RawMessage `json:"tool_response"`
	Error    string          `json:"error"`
	Stopped  bool            `json:"is_interrupt"`
	MCP      struct {
		Server string `json:"server_name"`
	} `json:"mcp_context"`
}

// Hook is one run of the command.
type Hook struct {
	Agent Agent
	// Connect returns the client for the bot. It is not called for a tool of the gateway, which asks for approval itself.
	Connect func() (client.Client, error)
	// Wait is how long a call may wait for its verdict. It must be less than the agent gives the hook.
	Wait time.Duration
	// Out takes the JSON that the agent reads from its hook.
	Out io.Writer

	client client.Client
}

// Run handles the one event that it reads from in. Before a call, an error means that the call must be blocked, and
// says why. After a call, an error is about reporting it.
func (h *Hook) Run(ctx context.Context, in io.Reader) (err error) {
	var e event
	err = json.NewDecoder(io.LimitReader(in, maxInput)).Decode(&e)
	endsTurn := e.Name != "" && e.Name == h.Agent.turnEnd
	if err != nil || e.Tool == "" && !endsTurn {
		return fmt.Errorf("the hook's input is not a tool call: %w", cmp.Or(err, errors.New("it names no tool")))
	}
	if h.Agent.isGateway(e) {
		return nil
	}
	h.client, err = h.Connect()
	if err != nil {
		return err
	}
	h.client.Origin = approval.FromHook
	switch {
	case endsTurn:
		return h.afterTurn(ctx, e)
	case e.Name == h.Agent.before:
		return h.before(ctx, e)
	case slices.Contains(h.Agent.after, e.Name):
		return h.after(ctx, e)
	}
	return fmt.Errorf("its hook_event_name is %q, and %s's events for a tool call are %s and %s", e.Name, h.Agent.Name, h.Agent.before, strings.Join(h.Agent.after, " and "))
}

// callWithRetry makes a call to the API until the bot answers, awayLimit has passed or ctx ends.
// If the bot refuses the token, it deletes the copy of the policy, so that the copy passes no more calls.
func (h *Hook) callWithRetry(ctx context.Context, method, path string, body, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, awayLimit)
	defer cancel()
	for {
		err := h.client.Do(ctx, method, path, body, reply)
		if client.HasStatus(err, http.StatusUnauthorized) {
			h.forgetPolicy()
		}
		if !errors.Is(err, client.ErrAway) || !queue.Sleep(ctx, time.Second/2) {
			return err
		}
	}
}

// after reports how a call ended. It does nothing for a call that has no ticket, such as a read.
func (h *Hook) after(ctx context.Context, e event) error {
	own := callName(e)
	t, found, err := takeTicket(func(name string, _ ticket) bool { return strings.HasPrefix(name, own) })
	if !found {
		return err
	}
	if err := h.callWithRetry(ctx, http.MethodPost, "/requests/"+t.Request+"/result", h.Agent.report(e, t), new(wire.Request)); err != nil {
		return fmt.Errorf("the call has run, and must not be repeated, but its result could not be reported: %w", err)
	}
	if notice := t.modelNotice(e.Input); h.Agent.noticeAfterCall && notice != "" {
		_, err = fmt.Fprintln(h.Out, jsonval.Compact(approval.Args{"hookSpecificOutput": approval.Args{"hookEventName": e.Name, "additionalContext": notice}}))
	}
	return err
}

// afterTurn reports the calls that the agent let through in a turn, and left running when that ended.
func (h *Hook) afterTurn(ctx context.Context, e event) error {
	for {
		t, found, err := takeTicket(func(_ string, t ticket) bool { return t.Turn == turnName(e) })
		if !found {
			return err
		}
		if err := h.callWithRetry(ctx, http.MethodPost, "/requests/"+t.Request+"/result", t.unheardOf(), new(wire.Request)); err != nil {
			return err
		}
	}
}
