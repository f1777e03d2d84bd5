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

// The hook runs as one process before a tool call, and as another after it. This file passes a claim from the first to
// the second, in a private file in the user's cache folder, so that the second can report how the call ended.
// An event is the JSON that the coding agent gives to either process.

// ticket is what the hook before a call leaves for the one after it. It holds none of the call's arguments.
type ticket struct {
	Request, Nonce string // Request is the request's ID
	EditedBy, Note string // who edited the call, and the approver's note; either may be ""
	Turn           string // from turnDigest
	Tool           string
	// Origin is the origin that the bot stored for the request. It is "" if the bot is an earlier release, which
	// must be sent a simpler report.
	Origin approval.Origin
}

// modelNotice tells the model that its call was edited to args, and gives the approver's note. It is "" if there is
// neither.
func (t ticket) modelNotice(args approval.Args) string {
	var sentences []string
	if t.EditedBy != "" {
		sentences = append(sentences, calls.EditNotice(t.EditedBy, jsonval.Compact(args)))
	}
	if t.Note != "" {
		sentences = append(sentences, "The approver's note: "+t.Note)
	}
	return strings.Join(sentences, " ")
}

// ticketLife is the age at which a ticket is removed, if its call was never reported on.
const ticketLife = 24 * time.Hour

// ticketFolder returns the folder that holds the user's tickets.
func ticketFolder() (string, error) { return cacheFolder("claims") }

// cacheFolder returns one of the hook's private folders, and creates it if need be.
func cacheFolder(name string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, "mastbot", name)
	return folder, os.MkdirAll(folder, 0o700)
}

// ticketPrefix begins the file name of a call's ticket, and the request's ID follows it. The events before and after a
// call give the same prefix. A call that has no ID is identified by its tool and arguments.
func ticketPrefix(e event) string {
	call := cmp.Or(e.CallID, jsonval.Compact([]any{e.Tool, e.Input}))
	return approval.Digest(e.Session, call)[:32] + "-"
}

func (t ticket) save(folder string, e event) error {
	return os.WriteFile(filepath.Join(folder, ticketPrefix(e)+t.Request), []byte(jsonval.Compact(t)), 0o600)
}

// turnDigest identifies the turn of an event, across sessions.
func turnDigest(e event) string { return approval.Digest(e.Session, e.Turn)[:32] }

// takeTicket removes and returns the first ticket that is wanted. It also clears old ones away.
func takeTicket(wanted func(fileName string, t ticket) bool) (_ ticket, found bool, _ error) {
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
		if json.Unmarshal(text, &t) != nil || !wanted(file.Name(), t) {
			continue
		}
		// If two hooks want the same ticket, only the one that manages to remove it may use it.
		if err := os.Remove(path); err == nil {
			return t, true, nil
		}
	}
	return ticket{}, false, err
}
