package main

import (
	"cmp"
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

// callCheck holds the flags of "mastbot check --call".
type callCheck struct {
	asked  policytest.Case
	server string
	now    string
	asJSON bool
}

// callOnlyFlags mean nothing without --call.
var callOnlyFlags = []string{"json", "origin", "server", "caller", "requester", "now", "cwd", "place", "read-only-hint"}

func addCallFlags(cmd *cobra.Command) *callCheck {
	k := &callCheck{}
	flags := cmd.Flags()
	flags.StringVar(&k.asked.Tool, "call", "", "say what policy would do with a call to `TOOL`, offline; its JSON arguments follow")
	flags.BoolVar(&k.asJSON, "json", false, "with --call: print JSON")
	flags.StringVar((*string)(&k.asked.Origin), "origin", "", "with --call: how it comes: agent, gateway, api or hook")
	flags.StringVar(&k.server, "server", "", `with --call: the tool's MCP server, or "" for none`)
	flags.StringVar(&k.asked.Caller, "caller", "", "with --call: the caller that makes it")
	flags.StringVar(&k.asked.Requester, "requester", "", "with --call: who asked, as an approver's name or a Slack user ID")
	flags.StringVar(&k.now, "now", "", "with --call: the `TIME` at which it is made, such as 2026-01-31T09:00:00Z")
	flags.StringVar(&k.asked.Dir, "cwd", "", "with --call: the `FOLDER` in which it would run")
	flags.StringToStringVar((*map[string]string)(&k.asked.Place), "place", nil, "with --call: its place, such as `branch=main`")
	flags.BoolVar(&k.asked.Hinted, "read-only-hint", false, "with --call: its server calls the tool read-only")
	return k
}

// run prints what policy would do with the call. It starts no server, so it knows no schemas or hints.
func (k *callCheck) run(cmd *cobra.Command, path, argsJSON string) error {
	out := cmd.OutOrStdout()
	c := k.asked
	if cmd.Flags().Changed("server") {
		c.Server = &k.server
	}
	if err := parseTime(&c.Now, "--now", k.now); err != nil {
		return err
	}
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
	} else if k.asJSON {
		_, err = fmt.Fprintln(out, plaintext.SpellJSON(jsonval.Compact(found)))
		return err
	}
	rows := [][2]string{{"call", found.Call}, {"origin", string(found.Origin)}, {"class", string(found.Class)}, {"reason", found.Reason}}
	if e := found.Effect; e != nil && e.Words != "" {
		rows = append(rows, [2]string{"effect", fmt.Sprintf("%s, because of `%s`", e.Name, e.Words)})
	} else if e != nil {
		rows = append(rows, [2]string{"effect", string(e.Name)})
	}
	if found.Terms != nil {
		rows = append(append(rows, termRows(*found.Terms)...), [2]string{"preview", found.Preview})
	} else if found.Class == approval.Mutating {
		rows = append(rows, [2]string{"rule", "on_mutation: " + strings.Trim(string(found.Result), `"`) + ", so there is no card"})
	}
	rows = append(rows, [2]string{"postcheck", found.Postcheck}, [2]string{"undo", found.Undo})
	if found.Class == approval.Mutating && file.TrustsHints(k.server) {
		rows = append(rows, [2]string{"note", "it is read-only if its server hints so; add --read-only-hint to see that"})
	}
	cmd.PrintErrln("No server was started, so it was not checked that a tool has this name. `mastbot check` lists the tools.")
	return printRows(out, rows)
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
		file, fileErr := config.Load(*path)
		cases, err := policytest.Read(args[0])
		if err := cmp.Or(fileErr, err); err != nil {
			return err
		}
		misses := 0
		for i, c := range cases {
			found, err := policytest.Judge(file, c)
			if err != nil {
				return fmt.Errorf("case %d: %w", i+1, err)
			}
			if !found.Meets(c) {
				misses++
				cmd.Printf("FAIL  case %d: %s is %s, and %s was expected. %s\n", i+1, plaintext.Spell(found.Call), found.Result, c.Expect,
					plaintext.Spell(cmp.Or(found.Reason, map[bool]string{true: "Its rule is " + found.Rule + "."}[found.Rule != ""])))
			} else if miss := found.MissAfter(c); miss != "" {
				misses++
				cmd.Printf("FAIL  case %d: %s.\n", i+1, plaintext.Spell(found.Call+" "+miss))
			}
		}
		if misses > 0 {
			return fmt.Errorf("%d of %d cases failed", misses, len(cases))
		}
		cmd.Printf("ok: %d cases\n", len(cases))
		return nil
	}
	return group("policy", "Test the policy", test, replayCommand())
}

// shortDuration writes a duration as one would in the configuration: 4h, not 4h0m0s.
func shortDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func termRows(t approval.Terms) [][2]string {
	requester := "may approve"
	if !t.RequesterMayApprove {
		requester = "may not approve"
	}
	times := fmt.Sprintf("remind after %s, expire after %s", shortDuration(t.RemindAfter), shortDuration(t.ExpireAfter))
	if t.EscalateAfter > 0 {
		times += fmt.Sprintf(", escalate to %s after %s", t.Backup.Role, shortDuration(t.EscalateAfter))
	}
	return [][2]string{{"rule", t.Rule}, {"seats", seatList(t.Seats)}, {"requester", requester}, {"channel", t.Channel}, {"times", times}}
}

func seatList(seats []approval.Seat) string {
	var words []string
	for _, seat := range seats {
		if seat.Role == approval.AnyApprover {
			words = append(words, "any 1 of the approvers")
		} else {
			words = append(words, fmt.Sprintf("%s: %d", seat.Name(), seat.Count))
		}
	}
	return strings.Join(words, ", ")
}
