package hook

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/client"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/policy"
)

const (
	// renewEvery is the least time between two tries to renew the copy of the policy.
	renewEvery = time.Minute
	// copyLife is how long a copy is used without word from the bot.
	copyLife = 7 * 24 * time.Hour
	// renewalGrace is how long a call waits for a renewal. A slower one carries on, and the call uses the old copy.
	renewalGrace = 300 * time.Millisecond
)

// policyCopy is the hook's copy of the policy, as it is kept in a private file. The file's own time is when a renewal
// was last tried.
type policyCopy struct {
	Fetched time.Time `json:"fetched"`
	// Policy is a policy.HookCopy. It is empty if the bot is an earlier release, which gives none.
	Policy json.RawMessage `json:"policy,omitempty"`
}

func (c policyCopy) isOfEarlierRelease() bool { return len(c.Policy) == 0 }

// passes reports whether a call needs neither a card nor a record. An empty copy passes nothing, and neither does one
// that has keys of a later release.
func (c policyCopy) passes(call approval.Call, place func() approval.Place) bool {
	var rules policy.HookCopy
	decoder := json.NewDecoder(bytes.NewReader(c.Policy))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&rules) == nil && rules.Passes(call, place)
}

// copyPath is where the copy for this bot and this token is kept. It is "" if the user has no cache.
func (h *Hook) copyPath() string {
	folder, err := cacheFolder("policies")
	if err != nil {
		return ""
	}
	return filepath.Join(folder, approval.Digest(h.client.URL, h.client.Token)[:32])
}

// readCopy reports false if there is no copy, or it is too old to use.
func (h *Hook) readCopy() (kept policyCopy, isUsable bool) {
	text, err := os.ReadFile(h.copyPath())
	isUsable = err == nil && json.Unmarshal(text, &kept) == nil && time.Since(kept.Fetched).Abs() < copyLife
	return kept, isUsable
}

func (h *Hook) forgetPolicy() { _ = os.Remove(h.copyPath()) }

// policy returns the hook's copy of the policy. It needs the bot only if it has no copy that it may use.
func (h *Hook) policy(ctx context.Context) (policyCopy, error) {
	path := h.copyPath()
	if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()).Abs() > renewEvery {
		// This comes first, so that other hooks do not start a renewal too.
		_ = os.Chtimes(path, time.Time{}, time.Now())
		h.startRenewal()
	}
	if kept, isUsable := h.readCopy(); isUsable {
		return kept, nil
	}
	var fetched json.RawMessage
	return h.keepCopy(h.callWithRetry(ctx, http.MethodGet, "/policy", nil, &fetched), &fetched)
}

// startRenewal has another process run [Hook.Renew], and gives it a moment.
func (h *Hook) startRenewal() {
	self, err := os.Executable()
	if err != nil {
		return
	}
	done := make(chan error, 1)
	go func() { done <- exec.Command(self, "hook", h.Agent.Name, "--renew").Run() }()
	select {
	case <-done:
	case <-time.After(renewalGrace):
	}
}

// Renew asks the bot once for the policy, and keeps the copy. It deletes the copy if the token no longer works.
func (h *Hook) Renew(ctx context.Context) (err error) {
	h.client, err = h.Connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, awayLimit)
	defer cancel()
	var fetched json.RawMessage
	_, err = h.keepCopy(h.client.Do(ctx, http.MethodGet, "/policy", nil, &fetched), &fetched)
	return err
}

// keepCopy stores what a request for the policy gave, if it can, and returns it. failure is that request's error.
func (h *Hook) keepCopy(failure error, fetched *json.RawMessage) (policyCopy, error) {
	kept, isUsable := h.readCopy()
	switch {
	case client.HasStatus(failure, http.StatusUnauthorized):
		h.forgetPolicy()
		return policyCopy{}, failure
	case client.HasStatus(failure, http.StatusNotFound) && (!isUsable || kept.isOfEarlierRelease()):
		// An earlier release has no such path, so an empty copy is kept. But if the bot has given a policy that is
		// still usable, the 404 is taken for a proxy's, and is a failure.
	case failure != nil:
		return policyCopy{}, failure
	}
	kept = policyCopy{Fetched: time.Now(), Policy: *fetched}
	_ = replaceFile(h.copyPath(), []byte(jsonval.Compact(kept))) // without a file, each call asks again
	return kept, nil
}

// replaceFile writes a file in one step, so that no reader sees half of it. A new file is private.
func replaceFile(path string, text []byte) error {
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	} else if path == "" { // as from copyPath, when the user has no cache
		return err
	}
	temporary := path + "." + rand.Text()
	defer func() { _ = os.Remove(temporary) }()
	if err := os.WriteFile(temporary, text, mode); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
