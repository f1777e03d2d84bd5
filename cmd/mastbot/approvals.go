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
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/store"
)

func approvalsCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Short: "List the open requests, oldest first" + needsStore, Args: takes(0), RunE: withStore(listRequests)}
	show := &cobra.Command{Use: "show ID", Short: "Show one request, with secrets masked" + needsStore, Args: takes(1), RunE: withStore(showRequest)}
	for _, cmd := range []*cobra.Command{list, show} {
		cmd.Flags().Bool("json", false, "print JSON")
	}
	show.Flags().Bool("reveal", false, "show the arguments unmasked, which is audited")
	abandon := &cobra.Command{
		Use: "abandon", Short: "End every open request as unknown, after restoring a backup", Args: takes(0),
		Long: `A restored backup cannot know what ran after it was taken, so a request that it
shows as open may have run. Stop every replica, restore, run this, then start them.
It also ends every personal token, and skips the audit numbers that may have been used.`,
		RunE: withDatabase(func(cmd *cobra.Command, _ []string, db database) error {
			if yes, _ := cmd.Flags().GetBool("yes"); !yes {
				return errors.New("this ends every open request for good; stop every replica, then add --yes")
			}
			if db.unused != nil {
				return db.unused
			}
			ids, err := requests.Abandon(cmd.Context(), db.Store)
			cmd.Printf("Open requests ended as unknown: %d\n", len(ids))
			for _, id := range ids {
				cmd.Println(id)
			}
			return err
		}),
	}
	abandon.Flags().Bool("yes", false, "go ahead")
	return group("approvals", "Look at requests, or decide one without Slack", list, show, decideCommand(approval.Approve), decideCommand(approval.Reject), abandon)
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

func printRequests(cmd *cobra.Command, views []wire.Request) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		cmd.Println(plaintext.SpellJSON(jsonval.Pretty(views)))
		return nil
	}
	if len(views) == 0 {
		cmd.Println("No request is open.")
		return nil
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tSTATE\tAGE\tNEEDS\tCALL")
	for _, v := range views {
		key := strings.ReplaceAll(plaintext.Clip(approval.Call{Tool: v.Tool, Args: v.Args}.ShortKey(), 100), "\n", `\n`)
		if v.Frozen {
			v.State += " (frozen)"
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", v.ID, v.State, time.Since(v.Created).Round(time.Second), seatList(v.Needs), plaintext.Spell(key))
	}
	return table.Flush()
}

func showRequest(cmd *cobra.Command, args []string, s *store.Store) error {
	var v wire.Request
	found, _, err := s.Requests(cmd.Context(), args[0])
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("%w; the ID is on its card and in `mastbot approvals list`, and old requests remain only in `mastbot audit export`", err)
	} else if reveal, _ := cmd.Flags().GetBool("reveal"); reveal && err == nil {
		v, err = revealRequest(cmd.Context(), s, args[0])
	} else if err == nil {
		v = wire.Show(found[0].View())
	}
	if err != nil {
		return err
	}
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		cmd.Println(plaintext.SpellJSON(jsonval.Pretty(v)))
		return nil
	}
	return printRequest(cmd.OutOrStdout(), v)
}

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

func printRequest(out io.Writer, v wire.Request) error {
	object := func(args approval.Args) string {
		if args == nil {
			return ""
		}
		return jsonval.Pretty(args)
	}
	rows := [][2]string{
		{"request", fmt.Sprintf("%s, revision %d", v.ID, v.Revision)}, {"state", string(v.State)}, {"origin", string(v.Origin)}, {"caller", v.Caller}, {"server", v.Server}, {"tool", v.Tool}, {"folder", v.Dir},
		{"arguments", object(v.Args)}, {"proposed", object(v.ProposedArgs)}, {"digest", v.Digest},
		{"asked by", v.Requester.String()}, {"purpose", v.Purpose}, {"rule", v.Rule}, {"channel", v.Channel},
		{"created", v.Created.Format(time.RFC3339)}, {"deadline", v.Deadline.Format(time.RFC3339)}, {"needs", seatList(v.Needs)},
	}
	for _, part := range slices.Sorted(maps.Keys(v.Place)) {
		rows = append(rows, [2]string{"place", part + ": " + cmp.Or(v.Place[part], "not known")})
	}
	for _, name := range slices.Sorted(maps.Keys(v.Claims)) {
		rows = append(rows, [2]string{"claim", name + ": " + v.Claims[name]})
	}
	rows = append(rows, [2]string{"files", strings.Join(v.Files, ", ")})
	if p := v.Preview; p != nil {
		rows = append(rows, [2]string{"change", strings.Join(p.Diff, "\n")}, [2]string{"dry run", p.Text}, [2]string{"preview failed", p.Failure})
	}
	for _, warning := range v.Warnings {
		rows = append(rows, [2]string{"WARNING", warning})
	}
	for _, vote := range v.Votes {
		rows = append(rows, [2]string{"vote", vote.By.String() + " at " + vote.At.Format(time.RFC3339)})
	}
	rows = append(rows, [2]string{"undoes", v.Undoes})
	if check := v.Postcheck; check != nil {
		rows = append(rows, [2]string{"postcheck", strings.TrimSpace(string(cmp.Or(check.Finding, "under way")) + "\n" + check.Reason + "\n" + check.Shown)})
	}
	if v.ExitStatus != nil {
		rows = append(rows, [2]string{"exit status", strconv.Itoa(*v.ExitStatus)})
	}
	if v.PrivateBytes != nil {
		rows = append(rows, [2]string{"output", fmt.Sprintf("%d bytes, which are private", *v.PrivateBytes)})
	}
	return printRows(out, append(rows,
		[2]string{"decided by", v.EndedBy.String()}, [2]string{"note", v.Note}, [2]string{"reason", v.Reason}, [2]string{"result", object(v.Result)}))
}
