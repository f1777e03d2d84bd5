package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/client"
	"github.com/mastbot/mastbot/internal/callers/wire"
)

// decideCommand returns the command that approves or rejects a card through the API. Without --digest, the verdict
// carries the digest of what was printed, so it is refused if the card has changed since. The command asks for
// confirmation only at a terminal.
func decideCommand(act approval.Act) *cobra.Command {
	verb := string(act)
	capitalised := strings.ToUpper(verb[:1]) + verb[1:]
	cmd := &cobra.Command{
		Use: verb + " ID", Short: capitalised + " a request's card without Slack (needs MASTBOT_URL)", Args: exactArgs(1),
		Long: `It asks for your token from approver_tokens, shows the call, and asks you to confirm.
The token can also come on standard input, but never from the environment, where an agent could find it.`,
	}
	note := cmd.Flags().String("note", "", "`TEXT` for the agent and the audit record")
	digest := cmd.Flags().String("digest", "", "go ahead only if the call still has this `DIGEST`")
	reveal := cmd.Flags().Bool("reveal", false, "show the arguments unmasked, which is audited")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		bot, err := client.New("") // for the bot at MASTBOT_URL; its token is read below
		if err != nil {
			return err
		}
		atTerminal := term.IsTerminal(int(os.Stdin.Fd()))
		bot.Token, err = readToken(cmd, atTerminal)
		if err != nil {
			return err
		}
		path := "/requests/" + url.PathEscape(args[0])
		shown := wire.Request{}
		query := fmt.Sprint("?reveal=", *reveal)
		if err := bot.Do(cmd.Context(), http.MethodGet, path+query, nil, &shown); err != nil {
			return err
		}
		if err := printCard(cmd, shown); err != nil {
			return err
		}
		if atTerminal && !askToConfirm(cmd, act) {
			return errors.New("nothing was decided")
		}
		verdict := wire.VerdictBody{Verdict: act, Digest: cmp.Or(*digest, shown.Digest), Note: *note}
		after := wire.Request{}
		if err := bot.Do(cmd.Context(), http.MethodPost, path+"/verdict", verdict, &after); err != nil {
			return err
		}
		cmd.Printf("\nYour verdict is stored, and the request is %s.\n", after.State)
		return printRows(cmd.OutOrStdout(), []row{{"needs", seatList(after.Needs)}})
	}
	return cmd
}

// readToken reads an approver's token from standard input, without echo at a terminal. An empty token is an error.
func readToken(cmd *cobra.Command, atTerminal bool) (string, error) {
	var typed []byte
	var err error
	if atTerminal {
		cmd.PrintErr("Your approver's token: ")
		typed, err = term.ReadPassword(int(os.Stdin.Fd()))
		cmd.PrintErrln()
	} else {
		typed, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), 4096))
	}
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(typed), "\ufeff")) // a file may begin with a byte order mark
	if token == "" {
		return "", errors.New("no token was given; type it at a terminal, or send it on standard input")
	}
	return token, nil
}

// printCard prints all that a verdict would cover: the request, or every step that shares its card.
func printCard(cmd *cobra.Command, shown wire.Request) error {
	if shown.Steps == nil {
		return printRequest(cmd.OutOrStdout(), shown)
	}
	cmd.Printf("These %d steps share a card, and are decided together. Its digest is %s.\n", len(shown.Steps), shown.Digest)
	for _, step := range shown.Steps {
		cmd.Println()
		if step.ID == shown.ID {
			step.Warnings = shown.Warnings // Only these include the warnings that an earlier step was edited.
		}
		if err := printRequest(cmd.OutOrStdout(), step); err != nil {
			return err
		}
	}
	return nil
}

// askToConfirm prompts for the word approve or reject, and reports whether it was typed.
func askToConfirm(cmd *cobra.Command, act approval.Act) bool {
	cmd.PrintErrf("\nType %s to go ahead: ", act)
	var answer string
	_, _ = fmt.Fscanln(cmd.InOrStdin(), &answer) // anything else is a no
	return answer == string(act)
}
