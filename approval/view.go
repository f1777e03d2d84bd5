package approval

import (
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// View is a request as people may read it, on a card or through the API. Every secret in it is masked. Output that
// only whoever asked may see is left out.
type View struct {
	Summary
	Caller   string // the outside agent or script; "" for the hosted agent
	Dir      string // the folder in which a caller will run the call
	Place    Place
	Files    []string // the names of the files that the call uses, such as its script
	Server   string
	Tool     string
	Args     Args
	Proposed Args     // the agent's original arguments; nil unless the call was edited
	EditDiff []string // the lines that show how Args differs from Proposed
	Bytes    int      // the size of the real arguments, as JSON
	Digest   string
	Ending   *Ending // nil while the request is open
	// Hides reports whether anything in Args, Dir, Place or Files is masked.
	Hides bool
	// Doubtful names the arguments in which a mask may hide more than a secret, so that an approver cannot tell from
	// the masked text what the call does. It also has "folder", "place" or "files" if that part is masked.
	Doubtful []string
	// Undoable is set if its card offers an Undo.
	Undoable bool
	// Uneditable is set if the call is pending, and its tool's schema cannot be used to check an edit. It says why.
	Uneditable error
}

// View returns a masked copy of the request.
func (r *Request) View() *View {
	inspected := r.Call.Inspect(r.Mask)
	v := &View{
		Summary:  r.Summary,
		Caller:   r.Call.Caller,
		Dir:      r.Mask.Text(r.Call.Dir),
		Server:   r.Call.Server,
		Tool:     r.Call.Tool,
		Args:     inspected.Args,
		Hides:    inspected.Hides,
		Doubtful: inspected.Doubtful,
		Proposed: r.Mask.Args(r.Proposed),
		EditDiff: r.editDiff(),
		Bytes:    len(jsonval.Compact(r.Call.Args)),
		Digest:   r.Digest(),
		Ending:   r.publicEnding(),
		Undoable: r.Undoable(),
	}
	v.Place, v.Files = r.Call.shownPlace(r.Mask)
	if r.State == Pending {
		v.Uneditable = schema.Parse(r.Schema).Unusable()
	}
	return v
}

// editDiff lists, in masked lines, what edits have changed in the agent's original arguments. It compares the real
// values, so one secret that replaces another shows as a change. It is nil unless the call was edited.
func (r *Request) editDiff() []string {
	if r.Proposed == nil {
		return nil
	}
	const partial = false // An argument that an edit removed counts as a change.
	return r.Mask.Diff("", r.Proposed, r.Call.Args, partial)
}
