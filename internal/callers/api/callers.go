package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

const (
	longestWait = 5 * time.Minute
	longestName = 4096 // in bytes, of a key, a nonce, a tool or a folder
)

func (c Config) ask(in incoming) (any, error) {
	var q wire.Question
	if err := in.decode(&q, `"key", "tool" and the object "args", and optionally "reason", "cwd", "place", "files" and "schema"`); err != nil {
		return nil, err
	}
	origin := cmp.Or(approval.Origin(in.Header.Get(wire.OriginHeader)), approval.FromAPI)
	if !origin.CallerRuns() {
		return nil, badRequest(wire.OriginHeader + " must be api or hook")
	}
	asked := approval.Call{Origin: origin, Tool: q.Tool, Args: q.Args, Dir: q.Dir, Place: q.Place, Files: q.Files}
	a, err := c.put(in, requests.Question{Key: q.Key, Reason: q.Reason, Calls: []requests.NewCall{{Call: asked, Schema: q.Schema}}})
	switch {
	case err != nil:
		return nil, err
	case a.Request != nil:
		return wire.Answer{ID: a.Request.ID, State: string(a.Request.State)}, nil
	case a.Decision == calls.Read:
		return wire.Answer{State: wire.ReadOnly}, nil
	}
	return wire.Answer{State: string(a.Decision), Reason: a.Reason}, nil
}

func (c Config) propose(in incoming) (any, error) {
	var plan wire.Plan
	if err := in.decode(&plan, `"key" and the list "steps", each with "tool" and the object "args", and optionally "reason"`); err != nil {
		return nil, err
	}
	q := requests.Question{IsPlan: true, Key: plan.Key, Reason: plan.Reason}
	for _, step := range plan.Steps {
		q.Calls = append(q.Calls, requests.NewCall{Call: approval.Call{Origin: approval.FromAPI, Tool: step.Tool, Args: step.Args}, Schema: step.Schema})
	}
	a, err := c.put(in, q)
	switch {
	case err != nil:
		return nil, err
	case a.Request == nil:
		return wire.PlanAnswer{State: string(a.Decision), Reason: a.Reason}, nil
	}
	return wire.PlanAnswer{Requests: a.Request.PlanIDs(), State: string(a.Request.State)}, nil
}

// put checks a question, and asks it in the name of whoever sent it. Invalid arguments are an error.
func (c Config) put(in incoming, q requests.Question) (requests.Answer, error) {
	for i := range q.Calls {
		asked := &q.Calls[i]
		asked.Call.Caller = in.holder.Name
		switch {
		case q.Key == "" || asked.Call.Tool == "":
			return requests.Answer{}, badRequest(`"key" and "tool" are required`)
		case max(len(q.Key), len(asked.Call.Tool), len(asked.Call.Dir)) > longestName:
			return requests.Answer{}, badRequest(fmt.Sprintf(`"key", "tool" and "cwd" may each have %d bytes`, longestName))
		case asked.Schema == nil || string(asked.Schema) == "null":
			asked.Schema = schemaLike(asked.Call.Args)
		}
	}
	a, err := c.Requests.Ask(in.Context(), in.holder.Asking(q))
	if err == nil && a.Decision == calls.Invalid {
		err = badRequest(a.Reason)
	}
	return a, err
}

// policyCopy gives a caller as much of the policy as its hook needs.
func (c Config) policyCopy(in incoming) (any, error) {
	return c.Policy.CopyForHook(in.holder.Name, in.holder.Caller, in.holder.Owner), nil
}

// schemaLike makes a schema from a call's own arguments, so that a call which came with none can be edited.
func schemaLike(args approval.Args) json.RawMessage {
	properties := jsonval.Object{}
	for name, value := range args {
		property := jsonval.Object{}
		switch value.(type) {
		case string:
			property["type"] = "string"
		case float64:
			property["type"] = "number"
		case bool:
			property["type"] = "boolean"
		}
		properties[name] = property
	}
	return json.RawMessage(jsonval.Compact(jsonval.Object{"type": "object", "properties": properties}))
}

// show answers GET /v1/requests/ID. A caller may wait up to longestWait, while its request is pending or its postcheck
// has no finding yet. An approver is answered at once.
func (c Config) show(in incoming) (any, error) {
	query := in.URL.Query()
	if in.holder.Approver != nil {
		return c.showCard(in, query.Get("reveal") == "true")
	} else if query.Has("reveal") {
		return nil, errCallersOnlyAsk
	}
	wait, err := time.ParseDuration(cmp.Or(query.Get("wait"), "0s"))
	if err != nil || wait < 0 {
		return nil, badRequest("wait must be a duration, such as 30s")
	}
	ctx, cancel := context.WithTimeout(in.Context(), min(wait, longestWait))
	defer cancel()
	defer context.AfterFunc(c.Open, cancel)()
	isDecided := func(r *approval.Request) bool { return r.State != approval.Pending && !r.Ending.IsChecking() }
	r, err := c.Requests.Wait(ctx, in.holder.Name, in.PathValue("id"), isDecided)
	// When its time runs out, Wait gives only the ID and the state. Called again, it reads the whole request at once.
	if err == nil && r.Call.Tool == "" {
		r, err = c.Requests.Wait(ctx, in.holder.Name, in.PathValue("id"), isDecided)
	}
	return shown(r, err)
}

// shown describes a request for its caller, or passes err on. A caller sees its own private output, but not the
// preview.
func shown(r *approval.Request, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	view := r.View()
	view.Preview = nil
	view.Ending = r.AskersEnding()
	return wire.Show(view), nil
}

// withdraw ends a caller's own request. With ?lapse=REASON, it ends as lapsed and not as withdrawn.
func (c Config) withdraw(in incoming) (any, error) {
	if reason := in.URL.Query().Get("lapse"); reason != "" {
		return shown(c.Requests.LapseOwn(in.Context(), in.holder.Name, in.PathValue("id"), reason))
	}
	return shown(c.Requests.WithdrawOwn(in.Context(), in.holder.Name, in.PathValue("id")))
}

func checkNonce(nonce string) error {
	if nonce == "" || len(nonce) > longestName {
		return badRequest(`"nonce" is required: a random text, new for each attempt to run`)
	}
	return nil
}

// claim gives a caller permission to run its approved call, with the unmasked arguments to run.
func (c Config) claim(in incoming) (any, error) {
	var a wire.Claim
	if err := in.decode(&a, `"nonce"`); err != nil {
		return nil, err
	}
	if err := checkNonce(a.Nonce); err != nil {
		return nil, err
	}
	r, err := c.Requests.Claim(in.Context(), in.holder.Name, in.PathValue("id"), a.Nonce)
	if err != nil {
		return nil, err
	}
	p := wire.Permission{ID: r.ID, State: r.State, Origin: r.Origin, Args: r.Call.Args, EditedBy: r.Editor.String(), Note: r.Notes(), ReportBy: r.Claim.Deadline}
	for _, voter := range r.Voters() {
		p.ApprovedBy = append(p.ApprovedBy, voter.String())
	}
	return p, nil
}

// report stores how a claimed call ended.
func (c Config) report(in incoming) (any, error) {
	var a wire.Result
	if err := in.decode(&a, `"nonce" and "state", and optionally "result" and "exit_status"`); err != nil {
		return nil, err
	}
	if err := checkNonce(a.Nonce); err != nil {
		return nil, err
	}
	value, _, _ := jsonval.Decode(a.Result) // there may be none
	ending, err := reported(a.State, value)
	if err != nil {
		return nil, err
	}
	ending.ExitStatus = a.ExitStatus
	return shown(c.Requests.Finish(in.Context(), in.holder.Name, in.PathValue("id"), a.Nonce, ending))
}

// reported is the ending that a caller's state and result stand for.
func reported(state approval.State, value any) (approval.Ending, error) {
	if state == approval.Lapsed {
		why, _ := value.(string)
		return approval.Ending{State: state, Reason: strings.TrimSpace("Its caller did not start it. " + plaintext.Clip(why, calls.MaxErrorLength))}, nil
	}
	if !state.Ended() || !state.Started() { // only the endings of a call that may have run are left
		return approval.Ending{}, badRequest(`"state" must be succeeded, failed or unknown, or lapsed for a call that was never started`)
	}
	result, isObject := value.(approval.Args)
	if !isObject && value != nil {
		result = approval.Args{"output": value}
	}
	ending := calls.Outcome(result, nil)
	ending.State = state
	return ending, nil
}
