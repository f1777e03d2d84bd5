package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/config/policytest"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file holds the two commands that try calls against the policy, offline: `mastbot check --call` for one call, and
// `mastbot policy test` for a file of them. Package policytest does the judging.

// callCheck holds the flags of "mastbot check --call".
type callCheck struct {
	asked  policytest.Case // most flags are parsed straight into this
	server string          // --server, which is apart because an empty one differs from none
	now    string          // --now, not yet parsed
	asJSON bool
}

// callOnlyFlags mean nothing without --call.
var callOnlyFlags = []string{"json", "origin", "server", "caller", "requester", "now", "cwd", "place", "read-only-hint"}

func addCallFlags(cmd *cobra.Command) *callCheck {
	check := &callCheck{}
	flags := cmd.Flags()
	flags.StringVar(&check.asked.Tool, "call", "", "say what policy would do with a call to `TOOL`, offline; its JSON arguments follow")
	flags.BoolVar(&check.asJSON, "json", false, "with --call: print JSON")
	flags.StringVar((*string)(&check.asked.Origin), "origin", "", "with --call: how it comes: agent, gateway, api or hook")
	flags.StringVar(&check.server, "server", "", `with --call: the tool's MCP server, or "" for none`)
	flags.StringVar(&check.asked.Caller, "caller", "", "with --call: the caller that makes it")
	flags.StringVar(&check.asked.Requester, "requester", "", "with --call: who asked, as an approver's name or a Slack user ID")
	flags.StringVar(&check.now, "now", "", "with --call: the `TIME` at which it is made, such as 2026-01-31T09:00:00Z")
	flags.StringVar(&check.asked.Dir, "cwd", "", "with --call: the `FOLDER` in which it would run")
	flags.StringToStringVar((*map[string]string)(&check.asked.Place), "place", nil, "with --call: its place, such as `branch=main`")
	flags.BoolVar(&check.asked.Hinted, "read-only-hint", false, "with --call: its server calls the tool read-only")
	return check
}

// run prints what policy would do with the call. path names mastbot.yaml. It starts no MCP server, so it does not know
// the tool's schema, and takes the server's read-only hint from --read-only-hint.
func (check *callCheck) run(cmd *cobra.Command, path, argsJSON string) error {
	out := cmd.OutOrStdout()
	c := check.asked
	if cmd.Flags().Changed("server") {
		c.Server = &check.server
	}
	now, err := parseTime("--now", check.now)
	if err != nil {
		return err
	}
	c.Now = now
	file, err := config.Load(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(argsJSON), &c.Args); err != nil {
		return fmt.Errorf(`the arguments must be a JSON object, such as '{"replicas": 3}': %w`, err)
	}
	found, err := policytest.Judge(file, c)
	if err != nil {
		return err
	}
	if check.asJSON {
		_, err = fmt.Fprintln(out, plaintext.SpellInvisibleInJSON(jsonval.Compact(found)))
		return err
	}
	rows := answerRows(found)
	// Given "", TrustsHints reports whether the hints of any server are trusted.
	if found.Class == approval.Mutating && file.TrustsHints(check.server) {
		rows = append(rows, row{"note", "it is read-only if its server hints so; add --read-only-hint to see that"})
	}
	cmd.PrintErrln("No server was started, so it was not checked that a tool has this name. `mastbot check` lists the tools.")
	return printRows(out, rows)
}

// answerRows lays out what policy would do with a call. A row's value may be empty, and printRows then leaves it out.
func answerRows(answer policytest.Answer) []row {
	rows := []row{
		{"call", answer.Call},
		{"origin", string(answer.Origin)},
		{"class", string(answer.Class)},
		{"reason", answer.Reason},
	}
	if effect := answer.Effect; effect != nil {
		text := string(effect.Name)
		if effect.Words != "" { // the part of the call that decided its effect
			text = fmt.Sprintf("%s, because of `%s`", effect.Name, effect.Words)
		}
		rows = append(rows, row{"effect", text})
	}
	if answer.Terms != nil { // there would be a card
		rows = append(rows, termRows(*answer.Terms)...)
		rows = append(rows, row{"preview", answer.Preview})
	} else if answer.Class == approval.Mutating {
		onMutation := strings.Trim(string(answer.Result), `"`) // Result is a JSON string here: "apply" or "dry_run"
		rows = append(rows, row{"rule", "on_mutation: " + onMutation + ", so there is no card"})
	}
	return append(rows, row{"postcheck", answer.Postcheck}, row{"undo", answer.Undo})
}

func policyCommand() *cobra.Command {
	test := &cobra.Command{
		Use: "test FILE", Short: "Hold the policy against a list of calls, with no secrets and no network", Args: cobra.ExactArgs(1),
		Long: `FILE is a YAML list of {tool, args, expect}, with optional origin, server, caller, requester, now, cwd, place and read_only_hint.
expect is read_only, left_to_agent, denied, apply, dry_run, any_approver, or seats such as {sre: 2}. A miss exits with 1.
To test a postcheck, give after and expect_finding. To test an Undo, give before and expect_undo.`,
	}
	path := configFlag(test, "mastbot.yaml")
	test.RunE = func(cmd *cobra.Command, args []string) error {
		return testPolicy(cmd, *path, args[0])
	}
	return commandGroup("policy", "Test the policy", test, replayCommand())
}

// testPolicy judges each case in a file, and prints those that miss what they expect. It returns an error if any does.
func testPolicy(cmd *cobra.Command, configPath, casesPath string) error {
	file, fileErr := config.Load(configPath)
	cases, casesErr := policytest.Read(casesPath)
	if fileErr != nil {
		return fileErr
	}
	if casesErr != nil {
		return casesErr
	}
	misses := 0
	for i, c := range cases {
		found, err := policytest.Judge(file, c)
		if err != nil {
			return fmt.Errorf("case %d: %w", i+1, err)
		}
		if !found.Meets(c) {
			misses++
			why := found.Reason
			if why == "" && found.Rule != "" {
				why = "Its rule is " + found.Rule + "."
			}
			cmd.Printf("FAIL  case %d: %s is %s, and %s was expected. %s\n",
				i+1, plaintext.SpellInvisible(found.Call), found.Result, c.Expect, plaintext.SpellInvisible(why))
		} else if miss := found.PostcheckOrUndoMiss(c); miss != "" {
			misses++
			cmd.Printf("FAIL  case %d: %s.\n", i+1, plaintext.SpellInvisible(found.Call+" "+miss))
		}
	}
	if misses > 0 {
		return fmt.Errorf("%d of %d cases failed", misses, len(cases))
	}
	cmd.Printf("ok: %d cases\n", len(cases))
	return nil
}

// shortDuration writes a duration as one would in the configuration: 4h, not 4h0m0s.
func shortDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func termRows(t approval.Terms) []row {
	requester := "may approve"
	if !t.RequesterMayApprove {
		requester = "may not approve"
	}
	times := fmt.Sprintf("remind after %s, expire after %s", shortDuration(t.RemindAfter), shortDuration(t.ExpireAfter))
	if t.EscalateAfter > 0 {
		times += fmt.Sprintf(", escalate to %s after %s", t.Backup.Role, shortDuration(t.EscalateAfter))
	}
	return []row{
		{"rule", t.Rule},
		{"seats", seatList(t.Seats)},
		{"requester", requester},
		{"channel", t.Channel},
		{"times", times},
	}
}

// seatList writes seats for people to read, as in "dba: 1, sre: 2".
func seatList(seats []approval.Seat) string {
	var words []string
	for _, seat := range seats {
		if seat.Role == approval.AnyApprover { // its Count is always 1
			words = append(words, "any 1 of the approvers")
		} else {
			words = append(words, fmt.Sprintf("%s: %d", seat.Name(), seat.Count))
		}
	}
	return strings.Join(words, ", ")
}
