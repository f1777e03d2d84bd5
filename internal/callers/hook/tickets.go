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
	Request, Nonce string // the request's ID, and the nonce that it was claimed with
	EditedBy, Note string
	Turn, Tool     string // Turn is from turnName
	// Origin is the origin that the bot stored for the request. It is "" if the bot is an earlier release.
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

// callName is the prefix of the file names of a call's tickets. A call that has no ID is identified by its tool and
// arguments.
func callName(e event) string {
	return approval.Digest(e.Session, cmp.Or(e.CallID, jsonval.Compact([]any{e.Tool, e.Input})))[:32] + "-"
}

func (t ticket) save(folder string, e event) error {
	return os.WriteFile(filepath.Join(folder, callName(e)+t.Request), []byte(jsonval.Compact(t)), 0o600)
}

// turnName identifies the turn of an event, across sessions.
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
		if json.Unmarshal(text, &t) == nil && wanted(file.Name(), t) && os.Remove(path) == nil { // only one hook removes it
			return t, true, nil
		}
	}
	return ticket{}, false, err
}
