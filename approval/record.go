package approval

import "time"

// Event is what an audit record reports. A request's final state is also the name of the event that reports it.
type Event string

// The events that are not final states.
const (
	EventRequested     Event = "requested"
	EventApproved      Event = "approved" // one vote
	EventEdited        Event = "edited"
	EventRefused       Event = "refused"  // a click turned down
	EventRevealed      Event = "revealed" // someone was shown the call unmasked
	EventReminded      Event = "reminded"
	EventEscalated     Event = "escalated"
	EventStarted       Event = "started"
	EventLateResult    Event = "late_result" // a result, or a person's own account, that came after an unknown outcome
	EventPostchecked   Event = "postchecked"
	EventDenied        Event = "denied"  // policy or a freeze denied a call, so it made no request
	EventDryRun        Event = "dry_run" // a call made no request and did not run, because policy says on_mutation: dry_run
	EventPaged         Event = "paged"   // someone had the backup told of a card before it escalated
	EventFrozen        Event = "frozen"
	EventUnfrozen      Event = "unfrozen"
	EventRewound       Event = "rewound" // Redis lost commits; numbers just before this record's may be missing
	EventTokenIssued   Event = "token_issued"
	EventTokenRevoked  Event = "token_revoked"
	EventSignedIn      Event = "signed_in" // to a server that takes OAuth
	EventSignedOut     Event = "signed_out"
	EventPolicyChanged Event = "policy_changed" // a bot started with a policy for the first time
	// EventUnreadable stands in for a stored record that cannot be decoded.
	EventUnreadable Event = "unreadable"
)

// Surface is the way by which a person reached mastbot.
type Surface string

// The surfaces.
const (
	ViaSlack   Surface = "slack"
	ViaAPI     Surface = "api" // with an approver's token
	ViaCommand Surface = "cli" // a command that writes to Redis itself
)

// Record is one entry of the audit log. All of it is masked. Each event sets only the fields that apply to it.
type Record struct {
	Seq          int64             `json:"seq"` // its number in the log
	Time         time.Time         `json:"time"`
	Event        Event             `json:"event"`
	Request      string            `json:"request"`                // the request's ID, or "" if the event is about none
	Revision     int               `json:"revision,omitempty"`     // of the call: 1 at first, and one more after each edit
	Conversation string            `json:"conversation,omitempty"` // the ID of the hosted agent's conversation
	Origin       Origin            `json:"origin,omitempty"`
	Agent        string            `json:"agent,omitempty"`
	Server       string            `json:"server,omitempty"`
	Tool         string            `json:"tool"`
	Requester    *Person           `json:"requester,omitempty"`
	Caller       string            `json:"caller,omitempty"`
	Dir          string            `json:"cwd,omitempty"`
	Place        Place             `json:"place,omitempty"`
	Files        []string          `json:"files,omitempty"`             // the names of the files that the call uses
	Claims       map[string]string `json:"claims,omitempty"`            // those of the caller's JWT that it is set to show
	RunsAsAsker  bool              `json:"runs_as_requester,omitempty"` // under the requester's own account
	Actor        Person            `json:"actor,omitzero"`              // the person who caused the event
	Via          Surface           `json:"via,omitempty"`
	Unchecked    bool              `json:"unchecked,omitempty"` // Slack could not be asked about the actor
	Approvers    []Person          `json:"approvers,omitempty"` // set when a call ends that may have run
	Voided       []Person          `json:"voided,omitempty"`    // whose votes an edit or a rejection made void
	NoVote       bool              `json:"no_vote,omitempty"`   // the edit did not count as a vote
	Note         string            `json:"note,omitempty"`      // what the actor wrote
	Reason       string            `json:"reason,omitempty"`    // what the bot, the agent or the tool said
	Args         Args              `json:"args,omitzero"`
	ProposedArgs Args              `json:"proposed_args,omitzero"`       // the agent's original arguments, if they were edited
	EditDiff     []string          `json:"edit_diff,omitempty"`          // on an edit: how Args differs from ProposedArgs
	Diff         []string          `json:"diff,omitempty"`               // as the card showed it
	DiffOmitted  int               `json:"diff_omitted,omitempty"`       // lines that were not kept
	Step         int               `json:"step,omitempty"`               // its number in a plan of several
	Card         string            `json:"card,omitempty"`               // the ID of an earlier request whose card it shares
	Needs        map[string]int    `json:"needs,omitempty"`              // how many votes its card needs from each role
	Forced       bool              `json:"card_despite_apply,omitempty"` // it got a card although policy says apply
	Undoes       string            `json:"undoes,omitempty"`             // the ID of the request that this one takes back
	Checking     bool              `json:"postcheck_follows,omitempty"`  // a postchecked record is to follow
	Finding      Finding           `json:"finding,omitempty"`            // what a postcheck found
	Shown        string            `json:"shown,omitempty"`              // what a postcheck last read
	Result       Args              `json:"result,omitzero"`              // the tool's output
	ExitStatus   *int              `json:"exit_status,omitempty"`
	PrivateBytes *int              `json:"private_bytes,omitempty"` // the size of private output, which was left out
	Digest       string            `json:"digest,omitempty"`
	Rule         string            `json:"rule,omitempty"`
	Policy       string            `json:"policy,omitempty"`         // the policy's digest
	Token        string            `json:"token_id,omitempty"`       // the ID of a token that was issued or revoked
	Scope        string            `json:"scope,omitempty"`          // what a narrow freeze covers, such as "server:db"
	Text         string            `json:"text,omitempty"`           // the text of a policy
	Waited       float64           `json:"waited_seconds,omitempty"` // on the record that ends the wait for a verdict
}

// Record returns the masked audit record of an event in the request's life, with no Seq yet. actor is zero
// unless a person caused the event.
func (r *Request) Record(event Event, at time.Time, actor Person) Record {
	record := Record{
		Time:         at,
		Event:        event,
		Actor:        actor,
		Request:      r.ID,
		Revision:     r.Revision,
		Conversation: r.Conversation,
		Origin:       r.Origin,
		Agent:        r.Call.Agent,
		Server:       r.Call.Server,
		Tool:         r.Call.Tool,
		Requester:    r.Requester,
		Caller:       r.Call.Caller,
		Dir:          r.Mask.Text(r.Call.Dir),
		Digest:       r.Digest(),
		Rule:         r.Terms.Rule,
		Policy:       r.Terms.Policy,
		Claims:       r.ShownClaims,
		RunsAsAsker:  r.RunsAsAsker,
	}
	switch event {
	case EventRefused, EventPaged, EventRevealed, EventReminded, EventEscalated, EventStarted, EventLateResult:
		// These leave the call out. The record that requested or edited it has it, under the same Digest.
	default:
		record.Args = r.Mask.Args(r.Call.Args)
		record.ProposedArgs = r.Mask.Args(r.Proposed)
		record.Place, record.Files = r.Call.shownPlace(r.Mask)
	}
	if r.Undoing != nil {
		record.Undoes = r.Undoing.Request
	}
	if event == EventRequested || event == EventEdited || event == EventApproved {
		r.addCardFacts(&record)
	}
	if event == EventEdited {
		record.EditDiff = r.editDiff()
	}
	if event == EventRequested {
		record.Reason = r.Purpose
	}
	return record
}

// addCardFacts adds to a record what the request's card shows and needs, if it has one.
func (r *Request) addCardFacts(record *Record) {
	if r.Preview != nil {
		record.Diff = r.Preview.Diff
		record.DiffOmitted = r.Preview.Omitted
	}
	record.Needs = r.Terms.Needs()
	if len(r.Steps) > 1 {
		record.Step = r.IndexInPlan() + 1
	}
	if r.IndexInPlan() > 0 && r.Card() != r.ID { // a shared card has the ID of the first request on it
		record.Card = r.Card()
	}
}

// Needs says how many votes a card needs from each role, as in {"sre": 2}. It is nil if there is no card.
func (t Terms) Needs() (needs map[string]int) {
	for _, seat := range t.Seats {
		if needs == nil {
			needs = map[string]int{}
		}
		needs[seat.Name()] = seat.Count
	}
	return needs
}

// EndRecord returns the audit record of how the request ended, without private output, which only the agent that
// asked may see. The request must have an Ending.
func (r *Request) EndRecord() Record {
	e := r.publicEnding()
	record := r.Record(Event(e.State), r.Ended, Person{})
	record.Note = e.Note
	record.Reason = e.Reason
	record.Result = e.Result
	record.ExitStatus = e.ExitStatus
	record.PrivateBytes = e.PrivateBytes
	record.Checking = e.IsChecking()
	if len(e.By) > 0 {
		record.Actor = e.By[len(e.By)-1] // the last to approve it, or whoever rejected or withdrew it
	}
	if e.State.MayHaveRun() {
		record.Approvers = e.By
	}
	return record
}
