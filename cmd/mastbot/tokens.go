package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/store"
)

// This file holds `mastbot tokens`, which lists and revokes personal tokens. It needs no running bot.

func tokensCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Short: "List everyone's personal tokens", Args: exactArgs(0), RunE: withStore(listTokens)}
	list.Flags().Bool("json", false, "print JSON")
	revoke := &cobra.Command{
		Use: "revoke NAME", Short: "End one token, or all of a person's", Args: exactArgs(1), RunE: withStore(revokeTokens),
		Long: "NAME is a token's ID, or a person's name or Slack ID. The requests that such a token has open will not run.",
	}
	return commandGroup("tokens", "Look after personal tokens"+needsStore, list, revoke)
}

func listTokens(cmd *cobra.Command, _ []string, s *store.Store) error {
	all, err := tokens.List(cmd.Context(), s)
	if err != nil {
		return err
	}
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		if all == nil {
			all = []tokens.Token{} // to print [], and not null
		}
		cmd.Println(plaintext.SpellInvisibleInJSON(jsonval.Pretty(all)))
		return nil
	}
	if len(all) == 0 {
		cmd.Println("Nobody has a personal token. The tokens of callers and approvers are in the configuration.")
		return nil
	}
	table := newTable(cmd.OutOrStdout())
	_, _ = fmt.Fprintln(table, "ID\tOWNER\tSLACK ID\tISSUED\tLABEL")
	for _, t := range all {
		issued := "not known"
		if !t.Issued.IsZero() {
			issued = t.Issued.Format(time.DateOnly)
		}
		owner := plaintext.SpellInvisible(cmp.Or(t.Owner.Name, t.Owner.SlackName))
		label := strings.Join(strings.Fields(plaintext.SpellInvisible(t.Label)), " ")
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", t.ID, owner, t.Owner.SlackID, issued, label)
	}
	return table.Flush()
}

func revokeTokens(cmd *cobra.Command, args []string, s *store.Store) error {
	all, err := tokens.List(cmd.Context(), s)
	if err != nil {
		return err
	}
	named := slices.DeleteFunc(all, func(t tokens.Token) bool { return !t.IsNamed(args[0]) })
	if len(named) == 0 {
		return fmt.Errorf("no personal token has the ID or the owner %q, so none has ended now; see `mastbot tokens list`, or take a caller's token out of the configuration", args[0])
	}
	revokedBy := operator()
	if err := tokens.Revoke(cmd.Context(), s, named, revokedBy, approval.ViaCommand); err != nil {
		return err
	}
	for _, t := range named {
		cmd.Printf("The token %s of %s has ended.\n", t.ID, plaintext.SpellInvisible(t.Owner.String()))
	}
	return nil
}
