package wire

import (
	"time"

	"github.com/mastbot/mastbot/approval"
)

// Request is a request as the API and the commands give it. Its secrets are masked, unless Revealed is set.
type Request struct {
	ID           string              `json:"id"`
	State        approval.State      `json:"state"`
	Revision     int                 `json:"revision"` // 1 until it is edited
	Origin       approval.Origin     `json:"origin"`
	Caller       string              `json:"caller,omitempty"`
	Server       string              `json:"server,omitempty"`
	Tool         string              `json:"tool"`
	Dir          string              `json:"cwd,omitempty"` // the folder in which the caller would run it
	Place        approval.Place      `json:"place,omitempty"`
	Files        []string            `json:"files,omitempty"` // the names of the files that the caller attached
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
	Note         string              `json:"note,omitempty"`   // what people wrote for the agent with their verdicts
	Reason       string              `json:"reason,omitempty"` // why it ended as it did
	Result       approval.Args       `json:"result,omitzero"`  // the JSON object that the tool returned
	ExitStatus   *int                `json:"exit_status,omitempty"`
	PrivateBytes *int                `json:"private_bytes,omitempty"` // the size of output that only the caller is shown
	Postcheck    *approval.Postcheck `json:"postcheck,omitempty"`
	Undoes       string              `json:"undoes,omitempty"` // the ID of the request that it takes back
	Frozen       bool                `json:"frozen,omitempty"`
	Warnings     []string            `json:"warnings,omitempty"`
	Revealed     bool                `json:"revealed,omitempty"`
	// Steps lists all the steps on the request's card, if it has several. It is set only for an approver. A verdict then
	// covers them all, and Digest is that of the whole card.
	Steps []Request `json:"steps,omitempty"`
}

// Show returns the API's form of a request, given its masked view. Only a request that has not ended gets warnings.
// Show leaves Steps and Revealed unset.
func Show(r *approval.View) Request {
	v := Request{
		ID:           r.ID,
		State:        r.State,
		Revision:     r.Revision,
		Origin:       r.Origin,
		Caller:       r.Caller,
		Server:       r.Server,
		Tool:         r.Tool,
		Dir:          r.Dir,
		Digest:       r.Digest,
		Args:         r.Args,
		ProposedArgs: r.Proposed,
		Purpose:      r.Purpose,
		Place:        r.Place,
		Files:        r.Files,
		Effect:       r.Effect,
		Claims:       r.ShownClaims,
		Rule:         r.Terms.Rule,
		Channel:      r.Terms.Channel,
		Votes:        r.Votes,
		Needs:        r.Awaited(),
		Preview:      r.Preview,
		Created:      r.Created,
		Deadline:     r.Deadline,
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
		if len(e.By) > 0 { // By lists who approved, rejected or withdrew it
			v.EndedBy = e.By[len(e.By)-1]
		}
		return v
	}
	v.Frozen = r.Frozen != ""
	v.Warnings = warnings(r, v.Requester)
	return v
}

// warnings returns what an approver should know before deciding on an open request.
func warnings(r *approval.View, requester approval.Person) (all []string) {
	if r.Frozen != "" { // it describes the freeze that holds the request back
		all = append(all, r.Frozen)
	}
	if undo := r.Undoing; undo != nil {
		switch {
		case undo.Found == "": // the present state could not be read
			all = append(all, "mastbot cannot tell whether anything has changed since the call that this undoes.")
		case undo.Moved != nil: // the present state differs from what the first call left
			all = append(all, "Things have changed since the call that this undoes, so it may overwrite someone's newer change.")
		}
	}
	if r.RunsAsAsker {
		all = append(all, "It runs with the account of "+requester.String()+" on its server.")
	}
	if r.Doubted {
		all = append(all, "Redis may have lost recent data, so this may have been decided already, and may even have run.")
	}
	if r.CallerActivity != nil && r.CallerActivity.Repeats != nil {
		all = append(all, "This repeats request "+r.CallerActivity.Repeats.ID+", so approving may do it a second time.")
	}
	if r.Doubtful != nil { // it names the arguments that have such a mask
		all = append(all, "A mask may hide more than a secret, so it must be revealed before a vote.")
	}
	return all
}
