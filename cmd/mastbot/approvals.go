package main

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/plaintext"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/store"
)

func approvalsCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Short: "List the open requests, oldest first", Args: takes(0), RunE: withStore(listRequests)}
	show := &cobra.Command{Use: "show ID", Short: "Show one request, with secrets masked", Args: takes(1), RunE: withStore(showRequest)}
	for _, cmd := range []*cobra.Command{list, show} {
		cmd.Flags().Bool("json", false, "print JSON")
	}
	abandon := &cobra.Command{
		Use: "abandon", Short: "End every open request as unknown, after restoring a backup", Args: takes(0),
		Long: `A restored backup cannot know what ran after it was taken, so a request that it
shows as open may have run. Stop every replica, restore, run this, then start them.`,
		RunE: withStore(func(cmd *cobra.Command, _ []string, s *store.Store) error {
			if yes, _ := cmd.Flags().GetBool("yes"); !yes {
				return errors.New("this ends every open request for good; stop every replica, then add --yes")
			}
			ids, err := requests.Abandon(cmd.Context(), s)
			cmd.Printf("Open requests ended as unknown: %d\n", len(ids))
			for _, id := range ids {
				cmd.Println(id)
			}
			return err
		}),
	}
	abandon.Flags().Bool("yes", false, "go ahead")
	return group("approvals", "Look at requests (needs only REDIS_URL)", list, show, abandon)
}

// requestView is a request as it may be shown: masked.
type requestView struct {
	ID           string            `json:"id"`
	State        approval.State    `json:"state"`
	Revision     int               `json:"revision"`
	Tool         string            `json:"tool"`
	Args         approval.Args     `json:"args"`
	ProposedArgs approval.Args     `json:"proposed_args,omitzero"`
	Digest       string            `json:"digest"`
	Requester    approval.Person   `json:"requester,omitzero"`
	Purpose      string            `json:"purpose,omitempty"`
	Rule         string            `json:"rule"`
	Channel      string            `json:"channel,omitempty"`
	Votes        []approval.Vote   `json:"votes,omitempty"`
	Needs        []approval.Seat   `json:"needs,omitempty"`
	Preview      *approval.Preview `json:"preview,omitempty"`
	Created      time.Time         `json:"created"`
	Deadline     time.Time         `json:"deadline"`
	EndedBy      approval.Person   `json:"ended_by,omitzero"`
	Note         string            `json:"note,omitempty"`
	Reason       string            `json:"reason,omitempty"`
	Result       approval.Args     `json:"result,omitzero"`
}

func viewOf(r *approval.View) requestView {
	v := requestView{
		ID: r.ID, State: r.State, Revision: r.Revision, Tool: r.Tool, Digest: r.Digest,
		Args: r.Args, ProposedArgs: r.Proposed, Purpose: r.Purpose,
		Rule: r.Terms.Rule, Channel: r.Terms.Channel, Votes: r.Votes, Needs: r.Awaited(), Preview: r.Preview, Created: r.Created, Deadline: r.Deadline,
	}
	if r.Requester != nil {
		v.Requester = *r.Requester
	}
	if e := r.Ending; e != nil {
		v.Note, v.Reason, v.Result = e.Note, e.Reason, e.Result
		if len(e.By) > 0 {
			v.EndedBy = e.By[len(e.By)-1]
		}
	}
	return v
}

func listRequests(cmd *cobra.Command, _ []string, s *store.Store) error {
	views := []requestView{}
	var faults error
	for r, err := range s.OpenRequests(cmd.Context()) {
		if err != nil {
			faults = errors.Join(faults, err)
			continue
		}
		views = append(views, viewOf(r.View()))
	}
	if len(views) == 0 && faults != nil {
		return faults
	}
	return errors.Join(printRequests(cmd, views), faults)
}

func printRequests(cmd *cobra.Command, views []requestView) error {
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
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", v.ID, v.State, time.Since(v.Created).Round(time.Second), seatList(v.Needs), plaintext.Spell(key))
	}
	return table.Flush()
}

func showRequest(cmd *cobra.Command, args []string, s *store.Store) error {
	found, _, err := s.Requests(cmd.Context(), args[0])
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("%w; the ID is on its card and in `mastbot approvals list`, and old requests remain only in `mastbot audit export`", err)
	} else if err != nil {
		return err
	}
	v := viewOf(found[0].View())
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		cmd.Println(plaintext.SpellJSON(jsonval.Pretty(v)))
		return nil
	}
	object := func(args approval.Args) string {
		if args == nil {
			return ""
		}
		return jsonval.Pretty(args)
	}
	rows := [][2]string{
		{"request", fmt.Sprintf("%s, revision %d", v.ID, v.Revision)}, {"state", string(v.State)}, {"tool", v.Tool},
		{"arguments", object(v.Args)}, {"proposed", object(v.ProposedArgs)}, {"digest", v.Digest},
		{"asked by", v.Requester.String()}, {"purpose", v.Purpose}, {"rule", v.Rule}, {"channel", v.Channel},
		{"created", v.Created.Format(time.RFC3339)}, {"deadline", v.Deadline.Format(time.RFC3339)}, {"needs", seatList(v.Needs)},
	}
	for _, vote := range v.Votes {
		rows = append(rows, [2]string{"vote", vote.By.String() + " at " + vote.At.Format(time.RFC3339)})
	}
	return printRows(cmd.OutOrStdout(), append(rows,
		[2]string{"decided by", v.EndedBy.String()}, [2]string{"note", v.Note}, [2]string{"reason", v.Reason}, [2]string{"result", object(v.Result)}))
}
