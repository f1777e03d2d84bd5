package resume

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/tool/toolconfirmation"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/work"
)

// RunUndo runs an approved Undo with the agent's tool. Like any other call, it passes the gate and any other ADK plugins,
// which may stop it. But it runs outside any turn, so the tool sees an empty session. A call that has been claimed is not
// cut short when ctx ends.
func (d *Driver) RunUndo(ctx context.Context, lease work.Lease, r *approval.Request, attempt *requests.Attempt) error {
	// On an MCP server that people sign in to, the Undo uses its requester's account.
	runCtx := withRequester(context.WithoutCancel(ctx), r.Requester)
	undoTool, _, err := tree.Reader{Root: d.cfg.Agent}.Find(runCtx, r.Call)
	if err != nil {
		return attempt.Lapse(ctx, err.Error())
	}
	l := &undoLedger{cfg: d.cfg, leaseCtx: ctx, lease: lease, request: r, attempt: attempt}
	gatePlugin, err := gate.New(d.cfg.gateConfig(l, l))
	if err != nil {
		return err
	}
	callingAgent := cmp.Or(d.cfg.Agent.FindAgent(r.Call.Agent), d.cfg.Agent) // the agent that the call names, or else the root
	invocation, err := tree.Detached(runCtx, callingAgent)
	if err != nil {
		return err
	}
	// No runner is involved, so the gate's callbacks are called here. The first notes the agent, and the second
	// runs the tool.
	if _, err := gatePlugin.BeforeRunCallback()(invocation); err != nil {
		return err
	}
	lastVoter := r.Voters()[len(r.Votes)-1] // An Undo always gets a card, so an approved one has a vote.
	verdict := gate.Verdict{Verdict: gate.OutcomeApprove, Approver: lastVoter.String()}
	confirmed := &toolconfirmation.ToolConfirmation{Confirmed: true, Payload: verdict}
	toolCtx := agent.NewToolContext(invocation, r.ID, nil, confirmed) // The request's ID serves as the call's ID.
	_, err = gatePlugin.BeforeToolCallback()(toolCtx, undoTool, r.Call.Args)
	if l.failure != nil {
		return l.failure
	}
	return err
}

// undoLedger implements gate.Gate and gate.Ledger for one Undo. The gate calls Begin before it runs the tool, and
// Finish afterwards. attempt updates request in place, so each method can read the latest ending from there.
type undoLedger struct {
	cfg      Config
	leaseCtx context.Context // ends on shutdown, or when the lease is lost
	lease    work.Lease
	request  *approval.Request
	attempt  *requests.Attempt
	failure  error // why Begin or Finish failed, for RunUndo to return
}

func (l *undoLedger) Judge(call approval.Call) approval.Ruling {
	return l.cfg.Policy.Judge(call.AskedBy(l.request.Requester, time.Now()))
}

// Propose is never called, since the Undo comes to the gate with its verdict.
func (*undoLedger) Propose(agent.Context, gate.Proposal) error { return nil }

// Ending returns how the Undo ended, or nil if it has not.
func (l *undoLedger) Ending(agent.Context) (*approval.Ending, error) {
	return l.request.FullEnding(), nil
}

// Begin claims the request in the store. The tool may run only if both results are nil. If the request lapses instead
// of being claimed, Begin returns that ending.
func (l *undoLedger) Begin(_ agent.Context, call approval.Call) (*approval.Ending, error) {
	l.failure = l.leaseCtx.Err()
	if l.failure == nil {
		// The claim needs the lease to be still held. With no outcome within LongestRun, the request ends unknown.
		_, l.failure = l.attempt.Claim(l.leaseCtx, call, requests.Conditions{Within: requests.LongestRun, Lease: &l.lease})
	}
	return l.request.FullEnding(), l.failure
}

// Finish commits the outcome.
func (l *undoLedger) Finish(_ agent.Context, e approval.Ending) (*approval.Ending, error) {
	l.failure = l.attempt.Finish(l.leaseCtx, e, mask.Mask{}) // an Undo has no conversation's secrets to add
	return l.request.FullEnding(), l.failure
}
