// Package hook is the command that a coding agent runs before and after each of its own tool calls.
//
// Before a call, it passes whatever its copy of the policy calls read-only or leaves to the agent. For any other call it
// asks the bot's approvals API, waits for the verdict and claims the request. Any error blocks the call. After a call, it
// reports how the call ended. The two runs are separate processes, so the first leaves a ticket in a file for the second.
// A ticket names the request that was claimed, and holds what is needed to report on it.
//
// Start with [Hook.Run]. [Agents] holds what differs from one coding agent to the next.
package hook

import (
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
	// retryLimit is how long the hook retries an API request that the bot does not answer.
	retryLimit = 30 * time.Second
	// pollFor is how long one poll waits for a verdict. It is shorter than retryLimit, to leave time for a retry.
	pollFor = 10 * time.Second
	// tidyUpWithin is how long the hook spends on ending a request that it gives up on.
	tidyUpWithin = 3 * time.Second

	maxEventBytes = 64 << 20
	// maxResultBytes is how much of a call's result is reported to the bot.
	maxResultBytes = 256 << 10

	// gatewayName is the gateway's name among an agent's MCP servers.
	gatewayName = "mastbot"
)

// event is the JSON that a coding agent writes to its hook's standard input. No one agent fills in every field.
// Response, Error and Interrupted come only after a call.
type event struct {
	Name        string          `json:"hook_event_name"`
	Session     string          `json:"session_id"`
	Turn        string          `json:"turn_id"` // the coding agent's turn: all that it does in answer to one prompt
	CallID      string          `json:"tool_use_id"`
	Dir         string          `json:"cwd"`
	Tool        string          `json:"tool_name"`
	Input       approval.Args   `json:"tool_input"`
	Response    json.RawMessage `json:"tool_response"`
	Error       string          `json:"error"`
	Interrupted bool            `json:"is_interrupt"`
	MCP         struct {
		Server string `json:"server_name"` // the MCP server that has the tool
	} `json:"mcp_context"`
}

// Hook is one run of the command.
type Hook struct {
	// Agent describes the coding agent that runs the hook, such as the names that it gives its events.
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
	if err := json.NewDecoder(io.LimitReader(in, maxEventBytes)).Decode(&e); err != nil {
		return fmt.Errorf("the hook's input is not a tool call: %w", err)
	}
	endsTurn := e.Name != "" && e.Name == h.Agent.turnEndEvent
	if e.Tool == "" && !endsTurn {
		return errors.New("the hook's input is not a tool call: it names no tool")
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
	case e.Name == h.Agent.beforeEvent:
		return h.before(ctx, e)
	case slices.Contains(h.Agent.afterEvents, e.Name):
		return h.after(ctx, e)
	}
	return fmt.Errorf("its hook_event_name is %q, and %s's events for a tool call are %s and %s",
		e.Name, h.Agent.Name, h.Agent.beforeEvent, strings.Join(h.Agent.afterEvents, " and "))
}

// callWithRetry makes a call to the API until the bot answers, retryLimit has passed or ctx ends.
// If the bot refuses the token, it deletes the copy of the policy, so that the copy passes no more calls.
func (h *Hook) callWithRetry(ctx context.Context, method, path string, body, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, retryLimit)
	defer cancel()
	for {
		err := h.client.Do(ctx, method, path, body, reply)
		if client.HasStatus(err, http.StatusUnauthorized) {
			h.forgetPolicy()
		}
		if !errors.Is(err, client.ErrUnreachable) { // the bot has answered
			return err
		}
		if !queue.Sleep(ctx, time.Second/2) { // ctx has ended
			return err
		}
	}
}

// sendResult tells the bot how the call that a ticket stands for has ended.
func (h *Hook) sendResult(ctx context.Context, t ticket, result wire.Result) error {
	var unused wire.Request
	return h.callWithRetry(ctx, http.MethodPost, "/requests/"+t.Request+"/result", result, &unused)
}

// after reports how a call ended. It does nothing for a call that has no ticket, such as a read.
func (h *Hook) after(ctx context.Context, e event) error {
	prefix := ticketPrefix(e) // the same for a call's events before and after it
	// Taking a ticket deletes its file, so only one run of the hook reports on a call.
	t, found, err := takeTicket(func(fileName string, _ ticket) bool { return strings.HasPrefix(fileName, prefix) })
	if !found {
		return err
	}
	if err := h.sendResult(ctx, t, h.Agent.report(e, t)); err != nil {
		return fmt.Errorf("the call has run, and must not be repeated, but its result could not be reported: %w", err)
	}
	// Some agents can tell their model of an edit or an approver's note only now.
	notice := t.modelNotice(e.Input)
	if !h.Agent.noticeAfterCall || notice == "" {
		return nil
	}
	output := approval.Args{"hookSpecificOutput": approval.Args{"hookEventName": e.Name, "additionalContext": notice}}
	_, err = fmt.Fprintln(h.Out, jsonval.Compact(output))
	return err
}

// afterTurn reports on each call of the agent's turn that still has its ticket. The agent sent no event after such a call,
// as when it leaves a command running. So the report says only that the ending is not known. Each ticket that is taken
// is deleted, which is what ends the loop.
func (h *Hook) afterTurn(ctx context.Context, e event) error {
	for {
		t, found, err := takeTicket(func(_ string, t ticket) bool { return t.Turn == turnDigest(e) })
		if !found {
			return err
		}
		if err := h.sendResult(ctx, t, t.reportWithoutEvent()); err != nil {
			return err
		}
	}
}
