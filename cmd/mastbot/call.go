package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/policy"
)

// checkCall prints what policy would do with one call. It starts no server, so it knows no schemas or hints.
func checkCall(out io.Writer, path, tool, argsJSON string) error {
	file, err := config.Load(path)
	if err != nil {
		return err
	}
	rules, err := policy.New(file.Policy)
	if err != nil {
		return err
	}
	call := approval.Call{Agent: agentName, Tool: tool}
	if err := json.Unmarshal([]byte(argsJSON), &call.Args); err != nil {
		return fmt.Errorf(`the arguments must be a JSON object, such as '{"replicas": 3}': %w`, err)
	}
	if call.Args, err = approval.Normalize(call.Args); err != nil {
		return err
	}
	secrets, ruling := mask.Mask{Keys: rules.SecretKeys()}.Learn(call.Args), rules.Judge(call)
	rows := [][2]string{{"call", approval.Call{Tool: tool, Args: secrets.Args(call.Args)}.ShortKey()}, {"class", string(ruling.Class)}}
	switch {
	case ruling.Class == approval.Denied:
		rows = append(rows, [2]string{"reason", secrets.Text(ruling.Reason)})
	case ruling.Class == approval.ReadOnly:
	case rules.OnMutation() != "require_approval":
		rows = append(rows, [2]string{"rule", "on_mutation: " + rules.OnMutation() + ", so there is no card"})
	default:
		terms, _ := rules.Terms(call) // Judge has found its rule
		rows = append(rows, termRows(terms)...)
		if previewer := rules.Previewer(call); previewer != nil {
			read, err := previewer.Call(call)
			preview := approval.Call{Tool: read.Tool, Args: secrets.Args(read.Args)}.ShortKey()
			if err != nil {
				preview = "would fail: " + secrets.Text(err.Error())
			}
			rows = append(rows, [2]string{"preview", preview})
		}
	}
	return printRows(out, rows)
}

// brief writes a duration as one would in the configuration: 4h, not 4h0m0s.
func brief(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func termRows(t approval.Terms) [][2]string {
	requester := "may approve"
	if !t.RequesterMayApprove {
		requester = "may not approve"
	}
	times := fmt.Sprintf("remind after %s, expire after %s", brief(t.RemindAfter), brief(t.ExpireAfter))
	if t.EscalateAfter > 0 {
		times += fmt.Sprintf(", escalate to %s after %s", t.Backup.Role, brief(t.EscalateAfter))
	}
	return [][2]string{{"rule", t.Rule}, {"seats", seatList(t.Seats)}, {"requester", requester}, {"channel", t.Channel}, {"times", times}}
}

func seatList(seats []approval.Seat) string {
	var words []string
	for _, seat := range seats {
		if seat.Role == approval.AnyApprover {
			words = append(words, "any 1 of the approvers")
		} else {
			words = append(words, fmt.Sprintf("%s: %d", seat.Role, seat.Count))
		}
	}
	return strings.Join(words, ", ")
}
