package wire

import (
	"time"

	"github.com/mastbot/mastbot/approval"
)

// Request is a request as the API and the commands give it. It is masked, unless Revealed is set.
type Request struct {
	ID           string              `json:"id"`
	State        approval.State      `json:"state"`
	Revision     int                 `json:"revision"` // 1 at first, and one more for each edit
	Origin       approval.Origin     `json:"origin"`
	Caller       string              `json:"caller,omitempty"`
	Server       string              `json:"server,omitempty"`
	Tool         string              `json:"tool"`
	Dir          string              `json:"cwd,omitempty"`
	Place        approval.Place      `json:"place,omitempty"`
	Files        []string            `json:"files,omitempty"` // their names
	Effect       *approval.Effect    `json:"effect,omitempty"`
	Claims       map[string]string   `json:"claims,omitempty"` // from its caller's JWT
	Args         approval.Args       `json:"args"`
	ProposedArgs approval.Args       `json:"proposed_args,omitzero"` // the agent's own, once they are edited
	Digest       string              `json:"digest"`
	Requester    approval.Person     `json:"requester,omitzero"`
	Purpose      string              `json:"purpose,omitempty"` // the agent's reason for the call
	Rule         string              `json:"rule"`
	Channel      string              `json:"channel,omitempty"`
	Votes        []approval.Vote     `json:"votes,omitempty"`
	Needs        []approval.Seat     `json:"needs,omitempty"` // the seats that are still to fill
	Preview      *approval.Preview   `json:"preview,omitempty"`
	Created      time.Time           `json:"created"`
	Deadline     time.Time           `json:"deadline"` // to be approved or, once approved, to start
	EndedBy      approval.Person     `json:"ended_by,omitzero"`
	Note         string              `json:"note,omitempty"`
	Reason       string              `json:"reason,omitempty"` // why it ended as it did
	Result       approval.Args       `json:"result,omitzero"`
	ExitStatus   *int                `json:"exit_status,omitempty"`
	PrivateBytes *int                `json:"private_bytes,omitempty"` // the size of output that only the caller is shown
	Postcheck    *approval.Postcheck `json:"postcheck,omitempty"`
	Undoes       string              `json:"undoes,omitempty"` // the ID of the request that it takes back
	Frozen       bool                `json:"frozen,omitempty"`
	Warnings     []string            `json:"warnings,omitempty"`
	Revealed     bool                `json:"revealed,omitempty"`
	// Steps is set for an approver if the request shares its card. A verdict is on them all, and Digest is then the card's.
	Steps []Request `json:"steps,omitempty"`
}

// Show returns the API's form of a request. Only a request that has not ended gets warnings. Show leaves Steps and
// Revealed unset.
func Show(r *approval.View) Request {
	v := Request{
		ID: r.ID, State: r.State, Revision: r.Revision, Origin: r.Origin, Caller: r.Caller, Server: r.Server, Tool: r.Tool, Dir: r.Dir, Digest: r.Digest,
		Args: r.Args, ProposedArgs: r.Proposed, Purpose: r.Purpose, Place: r.Place, Files: r.Files, Effect: r.Effect, Claims: r.ShownClaims,
		Rule: r.Terms.Rule, Channel: r.Terms.Channel, Votes: r.Votes, Needs: r.Awaited(), Preview: r.Preview, Created: r.Created, Deadline: r.Deadline,
	}
	if r.Requester != nil {
		v.Requester = *r.Requester
	}
	if r.Undoing != nil {
		v.Undoes = r.Undoing.Request
	}
	if e := r.Ending; e != nil {
		v.Postcheck = e.Postcheck
		v.Note = e.Note
		v.Reason = e.Reason
		v.Result = e.Result
		v.ExitStatus = e.ExitStatus
		v.PrivateBytes = e.PrivateBytes
		if len(e.By) > 0 {
			v.EndedBy = e.By[len(e.By)-1]
		}
		return v
	}
	if r.Frozen != "" {
		v.Frozen = true
		v.Warnings = append(v.Warnings, r.Frozen)
	}
	// Found is "" if the present state could not be read. Moved is how it differs from what the first call left.
	if u := r.Undoing; u != nil && u.Found == "" {
		v.Warnings = append(v.Warnings, "mastbot cannot tell whether anything has changed since the call that this undoes.")
	} else if u != nil && u.Moved != nil {
		v.Warnings = append(v.Warnings, "Things have changed since the call that this undoes, so it may overwrite someone's newer change.")
	}
	if r.RunsAsAsker {
		v.Warnings = append(v.Warnings, "It runs with the account of "+v.Requester.String()+" on its server.")
	}
	if r.Doubted {
		v.Warnings = append(v.Warnings, "Redis may have lost recent data, so this may have been decided already, and may even have run.")
	}
	if r.Outside != nil && r.Outside.Repeats != nil {
		v.Warnings = append(v.Warnings, "This repeats request "+r.Outside.Repeats.ID+", so approving may do it a second time.")
	}
	if r.Doubtful != nil {
		v.Warnings = append(v.Warnings, "A mask may hide more than a secret, so it must be revealed before a vote.")
	}
	return v
}
