package hook

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// ticket is what the hook before a call leaves for the one after it, in a private file. It holds no argument.
type ticket struct {
	Request, Nonce string
	EditedBy, Note string
	Turn, Tool     string
	// Origin is as the bot has it. An earlier release gives none.
	Origin approval.Origin
}

// aside is what the model should hear of the approval of a call that runs with some arguments.
func (t ticket) aside(args approval.Args) string {
	var sentences []string
	if t.EditedBy != "" {
		sentences = append(sentences, calls.EditNotice(t.EditedBy, jsonval.Compact(args)))
	}
	if t.Note != "" {
		sentences = append(sentences, "The approver's note: "+t.Note)
	}
	return strings.Join(sentences, " ")
}

// ticketLife is when a ticket whose call was never reported on is cleared away.
const ticketLife = 24 * time.Hour

func ticketFolder() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, "mastbot", "claims")
	return folder, os.MkdirAll(folder, 0o700)
}

// callName begins the names of a call's tickets. An agent that gives its calls no ID is known by what it ran.
func callName(e event) string {
	return approval.Digest(e.Session, cmp.Or(e.CallID, jsonval.Compact([]any{e.Tool, e.Input})))[:32] + "-"
}

func (t ticket) keep(folder string, e event) error {
	return os.WriteFile(filepath.Join(folder, callName(e)+t.Request), []byte(jsonval.Compact(t)), 0o600)
}

func turnName(e event) string { return approval.Digest(e.Session, e.Turn)[:32] }

// takeTicket removes and returns the first ticket that is wanted. It also clears old ones away.
func takeTicket(wanted func(name string, t ticket) bool) (_ ticket, found bool, _ error) {
	folder, err := ticketFolder()
	if err != nil {
		return ticket{}, false, err
	}
	files, err := os.ReadDir(folder)
	for _, file := range files {
		path := filepath.Join(folder, file.Name())
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > ticketLife {
			_ = os.Remove(path)
			continue
		}
		var t ticket
		text, _ := os.ReadFile(path)
		if json.Unmarshal(text, &t) == nil && wanted(file.Name(), t) && os.Remove(path) == nil { // of two hooks, one removes it
			return t, true, nil
		}
	}
	return ticket{}, false, err
}
