package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/auditlog"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file puts a Change into words, for the text report and for the HTML template, page.html. The words come from
// people, models and tools, so each method cuts them short, and spells out their invisible characters.

const (
	minuteLayout = "2006-01-02 15:04"
	// longestText bounds a call, a diff or a reason. The JSON and the CSV have them whole.
	longestText = 1500
)

var flatten = strings.NewReplacer("\n", `\n`, "\t", " ")

// oneLine shows a text on one line, with nothing in it that a terminal would act on.
func oneLine(text string) string {
	return flatten.Replace(plaintext.SpellInvisible(plaintext.Clip(text, longestText)))
}

// Call gives the change's tool and arguments on one line.
func (c *Change) Call() string { return oneLine(approval.Call{Tool: c.Tool, Args: c.Args}.Key()) }

// When gives its time, in UTC.
func (c *Change) When() string { return c.Time.UTC().Format(minuteLayout) }

// ShownDiff gives the diff that its card showed, or "". It ends with a count of any lines that it leaves out.
func (c *Change) ShownDiff() string {
	whole := strings.Join(c.Diff, "\n")
	start := plaintext.Clip(whole, longestText)
	diff := plaintext.SpellInvisible(start)
	if cutLines := strings.Count(whole, "\n") - strings.Count(start, "\n"); cutLines > 0 {
		diff += fmt.Sprintf("\n… and %d more lines, which the JSON and CSV reports have", cutLines)
	}
	if c.DiffOmitted > 0 {
		diff += fmt.Sprintf("\n… and %d more lines, which were not kept", c.DiffOmitted)
	}
	return diff
}

// AskedBy says who asked.
func (c *Change) AskedBy() string {
	switch {
	case c.Undoes != "":
		return oneLine(c.Requester + ", to undo " + c.Undoes)
	case c.RequesterUnknown():
		return "someone whom an earlier release did not record, or a task"
	case c.Caller != "" && c.Requester != "":
		return oneLine(c.Requester + ", through " + c.Caller)
	}
	return oneLine(cmp.Or(c.Requester, c.Caller, "a task or an alert"))
}

// Decision says who decided, and how quickly.
func (c *Change) Decision() string {
	var words string
	switch {
	case c.RejectedBy != "":
		words = "rejected by " + c.RejectedBy
	case c.Approvers != nil:
		words = c.votesInWords()
	case c.CardUnknown && c.lacksFirstRecords:
		words = "the log no longer shows who approved it"
	case c.HadCard, c.CardUnknown: // the records of an earlier release may not show whether there was a card
		words = "approved by nobody"
	default:
		words = "no card"
	}
	if c.Waited > 0 {
		words += " after " + secondsInWords(c.Waited)
	}
	if c.EditedBy != "" {
		words += ", as edited by " + c.EditedBy
	}
	return oneLine(words)
}

// votesInWords names those who voted for the change, and says whether their votes were enough.
func (c *Change) votesInWords() string {
	voters := strings.Join(c.Approvers, ", ")
	// The log records the time waited only with the vote that completes an approval.
	logShowsApproval := c.Waited > 0 || c.hasStartRecord
	switch {
	case logShowsApproval:
		return "approved by " + voters
	case c.Outcome == string(approval.Unknown):
		// Redis lost data, and any further votes may have gone with it. So this does not say whether it was approved.
		return "voted for by " + voters
	case c.Ran():
		return "approved by " + voters
	}
	return "voted for by " + voters + ", but not approved"
}

var findingWords = map[approval.Finding]string{
	approval.CheckPassed:     ", and its check passed",
	approval.CheckFailed:     ", but its check failed",
	approval.CheckUnreadable: ", and its check could not tell",
}

// Ending says how it ended.
func (c *Change) Ending() string { return oneLine(c.Outcome) + findingWords[c.Finding] }

// Why gives the reason for its ending and any note, or "".
func (c *Change) Why() string { return oneLine(strings.TrimSpace(c.Reason + " " + c.Note)) }

// labelled is a value with the word that goes before it.
type labelled struct{ label, value string }

// Details names its server, rule, policy and request, as in "server db · rule writes · policy 3fa9c1d07b2e · request r1".
func (c *Change) Details() string {
	shortPolicy := c.Policy[:min(len(c.Policy), 12)]
	var parts []string
	for _, part := range []labelled{{"server", c.Server}, {"rule", c.Rule}, {"policy", shortPolicy}, {"request", c.Request}} {
		if part.value != "" {
			parts = append(parts, part.label+" "+part.value)
		}
	}
	return oneLine(strings.Join(parts, " · "))
}

// scope says which changes a filter selects.
func scope(f auditlog.Filter) string {
	from := "the start of the log"
	if !f.Since.IsZero() {
		from = f.Since.UTC().Format(minuteLayout)
	}
	words := "From " + from + " to " + cmp.Or(f.Until, time.Now()).UTC().Format(minuteLayout) + " UTC"
	for _, part := range []labelled{{"tool", f.Tool}, {"rule", f.Rule}, {"server", f.Server}, {"caller", f.Caller}, {"person", f.Person}} {
		if part.value != "" {
			words += ", only for the " + part.label + " " + part.value
		}
	}
	return oneLine(words) + "."
}
