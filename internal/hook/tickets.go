package hook

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
)

// ticket is what the hook before a call leaves for the one after it, in a private file.
type ticket struct {
	Request, Nonce string
	// Aside is what the model should hear of the approval.
	Aside string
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

// takeTicket removes and returns a call's ticket. A read has none.
func takeTicket(e event) (t ticket, found bool, _ error) {
	folder, err := ticketFolder()
	if err != nil {
		return t, false, err
	}
	files, err := os.ReadDir(folder)
	own := callName(e)
	for _, file := range files {
		path := filepath.Join(folder, file.Name())
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > ticketLife {
			_ = os.Remove(path)
		} else if !found && strings.HasPrefix(file.Name(), own) {
			text, _ := os.ReadFile(path)
			found = os.Remove(path) == nil && json.Unmarshal(text, &t) == nil // of two hooks, one removes it
		}
	}
	return t, found, err
}
