package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/store"
)

// This file holds `mastbot approvals`. Its list, show and abandon work on the store itself, so they need no running bot.
// Its approve and reject go through the bot's API, and are in decide.go.

func approvalsCommand() *cobra.Command {
	list := &cobra.Command{
		Use: "list", Short: "List the open requests, oldest first" + needsStore, Args: exactArgs(0), RunE: withStore(listRequests),
	}
	show := &cobra.Command{
		Use: "show ID", Short: "Show one request, with secrets masked" + needsStore, Args: exactArgs(1), RunE: withStore(showRequest),
	}
	for _, cmd := range []*cobra.Command{list, show} {
		cmd.Flags().Bool("json", false, "print JSON")
	}
	show.Flags().Bool("reveal", false, "show the arguments unmasked, which is audited")
	abandon := &cobra.Command{
		Use: "abandon", Short: "End every open request as unknown, after restoring a backup", Args: exactArgs(0),
		Long: `A restored backup cannot know what ran after it was taken, so a request that it
shows as open may have run. Stop every replica, restore, run this, then start them.
It also ends every personal token, and skips the audit numbers that may have been used.`,
		RunE: withDatabase(abandonRequests),
	}
	abandon.Flags().Bool("yes", false, "go ahead")
	approve, reject := decideCommand(approval.Approve), decideCommand(approval.Reject)
	return commandGroup("approvals", "Look at requests, or decide one without Slack", list, show, approve, reject, abandon)
}

// abandonRequests ends every open request. It prints the IDs of those that it ended, even if it then failed.
func abandonRequests(cmd *cobra.Command, _ []string, db database) error {
	if yes, _ := cmd.Flags().GetBool("yes"); !yes {
		return errors.New("this ends every open request for good; stop every replica, then add --yes")
	}
	if db.errUnused != nil {
		return db.errUnused
	}
	ids, err := requests.Abandon(cmd.Context(), db.Store)
	cmd.Printf("Open requests ended as unknown: %d\n", len(ids))
	for _, id := range ids {
		cmd.Println(id)
	}
	return err
}

// listRequests prints the open requests that it can read, and then returns the errors for any that it cannot.
func listRequests(cmd *cobra.Command, _ []string, s *store.Store) error {
	views := []wire.Request{}
	var faults error
	for r, err := range s.OpenRequests(cmd.Context()) {
		if err != nil {
			faults = errors.Join(faults, err)
			continue
		}
		views = append(views, wire.Show(r.View()))
	}
	if len(views) == 0 && faults != nil {
		return faults
	}
	return errors.Join(printRequests(cmd, views), faults)
}

// printRequests prints a table with one line for each request, or JSON if --json is given.
func printRequests(cmd *cobra.Command, views []wire.Request) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		cmd.Println(plaintext.SpellInvisibleInJSON(jsonval.Pretty(views)))
		return nil
	}
	if len(views) == 0 {
		cmd.Println("No request is open.")
		return nil
	}
	table := newTable(cmd.OutOrStdout())
	_, _ = fmt.Fprintln(table, "ID\tSTATE\tAGE\tNEEDS\tCALL")
	for _, v := range views {
		call := approval.Call{Tool: v.Tool, Args: v.Args}.ShortKey()
		call = strings.ReplaceAll(plaintext.Clip(call, 100), "\n", `\n`)
		if v.Frozen {
			v.State += " (frozen)"
		}
		age := time.Since(v.Created).Round(time.Second)
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", v.ID, v.State, age, seatList(v.Needs), plaintext.SpellInvisible(call))
	}
	return table.Flush()
}

func showRequest(cmd *cobra.Command, args []string, s *store.Store) error {
	id := args[0]
	found, _, err := s.Requests(cmd.Context(), id)
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("%w; the ID is on its card and in `mastbot approvals list`, and old requests remain only in `mastbot audit export`", err)
	}
	if err != nil {
		return err
	}
	var shown wire.Request
	if reveal, _ := cmd.Flags().GetBool("reveal"); reveal {
		shown, err = revealRequest(cmd.Context(), s, id)
		if err != nil {
			return err
		}
	} else {
		shown = wire.Show(found[0].View())
	}
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		cmd.Println(plaintext.SpellInvisibleInJSON(jsonval.Pretty(shown)))
		return nil
	}
	return printRequest(cmd.OutOrStdout(), shown)
}

// revealRequest returns a request with its real arguments in place of the masked ones. The audit log records that.
func revealRequest(ctx context.Context, s *store.Store, id string) (wire.Request, error) {
	r, err := requests.RevealToOperator(ctx, s, id, operator())
	if err != nil {
		return wire.Request{}, err
	}
	shown := wire.Show(r.View())
	shown.Args = r.Call.Args
	shown.Revealed = true
	return shown, nil
}

// printRequest prints one request, as names and values. A row with no value is left out.
func printRequest(out io.Writer, r wire.Request) error {
	return printRows(out, slices.Concat(callRows(r), cardRows(r), outcomeRows(r)))
}

// callRows say what was asked for, by whom, and on what terms.
func callRows(r wire.Request) []row {
	rows := []row{
		{"request", fmt.Sprintf("%s, revision %d", r.ID, r.Revision)},
		{"state", string(r.State)},
		{"origin", string(r.Origin)},
		{"caller", r.Caller},
		{"server", r.Server},
		{"tool", r.Tool},
		{"folder", r.Dir},
		{"arguments", prettyOrEmpty(r.Args)},
		{"proposed", prettyOrEmpty(r.ProposedArgs)}, // the original arguments, if they were edited
		{"digest", r.Digest},
		{"asked by", r.Requester.String()},
		{"purpose", r.Purpose},
		{"rule", r.Rule},
		{"channel", r.Channel},
		{"created", r.Created.Format(time.RFC3339)},
		{"deadline", r.Deadline.Format(time.RFC3339)},
		{"needs", seatList(r.Needs)},
	}
	for _, part := range slices.Sorted(maps.Keys(r.Place)) {
		rows = append(rows, row{"place", part + ": " + cmp.Or(r.Place[part], "not known")})
	}
	for _, name := range slices.Sorted(maps.Keys(r.Claims)) { // those of the caller's JWT
		rows = append(rows, row{"claim", name + ": " + r.Claims[name]})
	}
	return append(rows, row{"files", strings.Join(r.Files, ", ")})
}

// cardRows hold the rest of what an approver decides from: the preview, the warnings, the votes so far, and the request
// that an Undo takes back.
func cardRows(r wire.Request) (rows []row) {
	if preview := r.Preview; preview != nil {
		change := strings.Join(preview.Diff, "\n")
		if preview.HasDiff && len(preview.Diff) == 0 {
			change = "No change: the preview found it as the call would leave it."
		}
		rows = append(rows,
			row{"change", change},
			row{"dry run", preview.Text}, // the preview's own output, which has nothing to do with on_mutation
			row{"preview failed", preview.Failure},
		)
		if preview.Omitted > 0 {
			rows = append(rows, row{"WARNING", fmt.Sprintf("The preview has %d more lines, which were not kept.", preview.Omitted)})
		}
	}
	for _, warning := range r.Warnings {
		rows = append(rows, row{"WARNING", warning})
	}
	for _, vote := range r.Votes {
		rows = append(rows, row{"vote", vote.By.String() + " at " + vote.At.Format(time.RFC3339)})
	}
	return append(rows, row{"undoes", r.Undoes})
}

// outcomeRows say how the request ended.
func outcomeRows(r wire.Request) (rows []row) {
	if check := r.Postcheck; check != nil {
		finding := string(cmp.Or(check.Finding, "under way"))
		lastRead := check.Shown
		rows = append(rows, row{"postcheck", strings.TrimSpace(finding + "\n" + check.Reason + "\n" + lastRead)})
	}
	if r.ExitStatus != nil {
		rows = append(rows, row{"exit status", strconv.Itoa(*r.ExitStatus)})
	}
	if r.PrivateBytes != nil {
		rows = append(rows, row{"output", fmt.Sprintf("%d bytes, which are private", *r.PrivateBytes)})
	}
	return append(rows,
		row{"decided by", r.EndedBy.String()},
		row{"note", r.Note},
		row{"reason", r.Reason},
		row{"result", prettyOrEmpty(r.Result)},
	)
}

// prettyOrEmpty writes an object as indented JSON. For nil it gives "", so that the row is left out.
func prettyOrEmpty(object approval.Args) string {
	if object == nil {
		return ""
	}
	return jsonval.Pretty(object)
}
