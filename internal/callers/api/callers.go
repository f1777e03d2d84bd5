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
)

// This file holds the operations of /v1 for a caller that runs its own calls, such as a hook or a script. The caller
// asks (askCall or askPlan), waits for the verdict (show), claims the request (claim), runs the call itself, and says
// how it ended (report). api.go has the routes.

const (
	longestWait = 5 * time.Minute
	longestName = 4096 // in bytes, of a key, a nonce, a tool or a folder
)

// askCall answers POST /v1/requests. It has policy judge one call, and opens a request if the call needs one.
func (c Config) askCall(in incoming) (any, error) {
	const fieldsHint = `"key", "tool" and the object "args", and optionally "reason", "cwd", "place", "files" and "schema"`
	var q wire.Question
	if err := in.decode(&q, fieldsHint); err != nil {
		return nil, err
	}
	origin := cmp.Or(approval.Origin(in.Header.Get(wire.OriginHeader)), approval.FromAPI)
	if !origin.CallerRuns() {
		return nil, badRequest(wire.OriginHeader + " must be api or hook")
	}
	call := approval.Call{Origin: origin, Tool: q.Tool, Args: q.Args, Dir: q.Dir, Place: q.Place, Files: q.Files}
	question := requests.Question{Key: q.Key, Reason: q.Reason, Calls: []requests.NewCall{{Call: call, Schema: q.Schema}}}
	a, err := c.checkAndAsk(in, question)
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

// askPlan answers POST /v1/plans. It opens a request for each step, unless policy stops the plan.
func (c Config) askPlan(in incoming) (any, error) {
	var plan wire.Plan
	if err := in.decode(&plan, `"key" and the list "steps", each with "tool" and the object "args", and optionally "reason"`); err != nil {
		return nil, err
	}
	q := requests.Question{IsPlan: true, Key: plan.Key, Reason: plan.Reason}
	for _, step := range plan.Steps {
		call := approval.Call{Origin: approval.FromAPI, Tool: step.Tool, Args: step.Args}
		q.Calls = append(q.Calls, requests.NewCall{Call: call, Schema: step.Schema})
	}
	a, err := c.checkAndAsk(in, q)
	switch {
	case err != nil:
		return nil, err
	case a.Request == nil:
		return wire.PlanAnswer{State: string(a.Decision), Reason: a.Reason}, nil
	}
	return wire.PlanAnswer{Requests: a.Request.PlanIDs(), State: string(a.Request.State)}, nil
}

// checkAndAsk checks a question's fields, and gives a schema to each call that has none. It then asks the question in the
// name of the caller who sent it, which may store new requests. Invalid arguments are an error.
func (c Config) checkAndAsk(in incoming, q requests.Question) (requests.Answer, error) {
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
	settings := in.holder.Caller
	return c.Policy.CopyForHook(in.holder.Name, settings, in.holder.Owner), nil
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
		reveal := query.Get("reveal") == "true"
		return c.showCard(in, reveal)
	}
	if query.Has("reveal") {
		return nil, errCallersOnlyAsk
	}
	wait, err := time.ParseDuration(cmp.Or(query.Get("wait"), "0s"))
	if err != nil || wait < 0 {
		return nil, badRequest("wait must be a duration, such as 30s")
	}
	ctx, cancel := context.WithTimeout(in.Context(), min(wait, longestWait))
	defer cancel()
	stopWatching := context.AfterFunc(c.UntilStopping, cancel) // the wait also ends when the bot begins to stop
	defer stopWatching()
	isDecided := func(r *approval.Request) bool { return r.State != approval.Pending && !r.Ending.IsChecking() }
	r, err := c.Requests.Wait(ctx, in.holder.Name, in.PathValue("id"), isDecided)
	// When its time runs out, Wait gives only a stub, which has no tool. Called again with the context that has ended, it
	// reads the whole request at once.
	if err == nil && r.Call.Tool == "" {
		r, err = c.Requests.Wait(ctx, in.holder.Name, in.PathValue("id"), isDecided)
	}
	return callersView(r, err)
}

// callersView describes a request for its caller, or passes err on. A caller sees its own private output, but not
// the preview.
func callersView(r *approval.Request, err error) (any, error) {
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
		return callersView(c.Requests.LapseOwn(in.Context(), in.holder.Name, in.PathValue("id"), reason))
	}
	return callersView(c.Requests.WithdrawOwn(in.Context(), in.holder.Name, in.PathValue("id")))
}

func checkNonce(nonce string) error {
	if nonce == "" || len(nonce) > longestName {
		return badRequest(`"nonce" is required: a random text, new for each attempt to run`)
	}
	return nil
}

// claim gives a caller permission to run its approved call, with the unmasked arguments to run.
func (c Config) claim(in incoming) (any, error) {
	var body wire.Claim
	if err := in.decode(&body, `"nonce"`); err != nil {
		return nil, err
	}
	if err := checkNonce(body.Nonce); err != nil {
		return nil, err
	}
	r, err := c.Requests.Claim(in.Context(), in.holder.Name, in.PathValue("id"), body.Nonce)
	if err != nil {
		return nil, err
	}
	p := wire.Permission{
		ID:       r.ID,
		State:    r.State,
		Origin:   r.Origin,
		Args:     r.Call.Args,
		EditedBy: r.Editor.String(),
		Note:     r.Notes(),
		ReportBy: r.Claim.Deadline,
	}
	for _, voter := range r.Voters() {
		p.ApprovedBy = append(p.ApprovedBy, voter.String())
	}
	return p, nil
}

// report stores how a claimed call ended.
func (c Config) report(in incoming) (any, error) {
	var body wire.Result
	if err := in.decode(&body, `"nonce" and "state", and optionally "result" and "exit_status"`); err != nil {
		return nil, err
	}
	if err := checkNonce(body.Nonce); err != nil {
		return nil, err
	}
	value, _, _ := jsonval.Decode(body.Result) // nil if no result was sent
	ending, err := reportedEnding(body.State, value)
	if err != nil {
		return nil, err
	}
	ending.ExitStatus = body.ExitStatus
	return callersView(c.Requests.Finish(in.Context(), in.holder.Name, in.PathValue("id"), body.Nonce, ending))
}

// reportedEnding turns the state and the result that a caller reports into a request's ending. For the state lapsed, the
// result is the reason why the call was not started. Any other result that is not an object becomes {"output": value}.
func reportedEnding(state approval.State, value any) (approval.Ending, error) {
	if state == approval.Lapsed {
		why, _ := value.(string)
		reason := strings.TrimSpace("Its caller did not start it. " + calls.ClipError(why))
		return approval.Ending{State: state, Reason: reason}, nil
	}
	endsARun := state.Ended() && state.MayHaveRun() // succeeded, failed, unknown or unreported
	if !endsARun {
		return approval.Ending{}, badRequest(`"state" must be succeeded, failed or unknown, or lapsed for a call that was never started`)
	}
	result, isObject := value.(approval.Args)
	if !isObject && value != nil {
		result = approval.Args{"output": value}
	}
	// Outcome is given no error, since it is used only to hold the result. The state is the caller's.
	ending := calls.Outcome(result, nil)
	ending.State = state
	return ending, nil
}
