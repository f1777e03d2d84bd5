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

// This file keeps a copy of the bot's policy in the user's cache folder. With it, the hook passes most calls without
// asking the bot, even while the bot cannot be reached. A separate process renews the copy, so that calls hardly wait.
//
// Ages are taken with Abs, so that a time far in the future, as after a change of the clock, counts as old.

const (
	// renewEvery is the least time between two tries to renew the copy of the policy.
	renewEvery = time.Minute
	// copyLife is how long a copy is used without word from the bot.
	copyLife = 7 * 24 * time.Hour
	// renewalGrace is how long a call waits for a renewal. A slower one carries on, and the call uses the old copy.
	renewalGrace = 300 * time.Millisecond
)

// policyCopy is the hook's copy of the policy, as it is kept in a private file. The file's modification time is when
// a renewal was last tried.
type policyCopy struct {
	Fetched time.Time `json:"fetched"`
	// Policy is a policy.HookCopy. It is empty if the bot is an earlier release, which gives none.
	Policy json.RawMessage `json:"policy,omitempty"`
}

func (c policyCopy) isOfEarlierRelease() bool { return len(c.Policy) == 0 }

// needsNoRequest reports whether a call is read-only or left to the agent. place is called only if a condition of the
// policy uses it. An empty copy passes nothing. Neither does one with keys of a later release, which this hook might misjudge.
func (c policyCopy) needsNoRequest(call approval.Call, place func() approval.Place) bool {
	var rules policy.HookCopy
	decoder := json.NewDecoder(bytes.NewReader(c.Policy))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&rules); err != nil {
		return false
	}
	return rules.Passes(call, place)
}

// copyPath is where the copy for this bot and this token is kept. It is "" if the user has no cache. h.client must have
// been set from h.Connect before this is called.
func (h *Hook) copyPath() string {
	folder, err := cacheFolder("policies")
	if err != nil {
		return ""
	}
	return filepath.Join(folder, approval.Digest(h.client.URL, h.client.Token)[:32])
}

// readCopy reads the copy from its file. It reports false if there is none, or it is too old to use.
func (h *Hook) readCopy() (kept policyCopy, isUsable bool) {
	text, err := os.ReadFile(h.copyPath())
	if err != nil {
		return kept, false
	}
	if err := json.Unmarshal(text, &kept); err != nil {
		return kept, false
	}
	return kept, time.Since(kept.Fetched).Abs() < copyLife
}

func (h *Hook) forgetPolicy() { _ = os.Remove(h.copyPath()) }

// loadPolicy returns the hook's copy of the policy, and starts a renewal if one is due. It needs the bot only if it has
// no usable copy.
func (h *Hook) loadPolicy(ctx context.Context) (policyCopy, error) {
	path := h.copyPath()
	if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()).Abs() > renewEvery {
		// The file's modification time is set first, so that other hooks do not start a renewal too.
		_ = os.Chtimes(path, time.Time{}, time.Now())
		h.startRenewal()
	}
	if kept, isUsable := h.readCopy(); isUsable {
		return kept, nil
	}
	var fetched json.RawMessage
	err := h.callWithRetry(ctx, http.MethodGet, "/policy", nil, &fetched)
	return h.keepCopy(fetched, err)
}

// startRenewal has another process run [Hook.Renew], and waits up to renewalGrace for it.
func (h *Hook) startRenewal() {
	self, err := os.Executable()
	if err != nil {
		return
	}
	done := make(chan error, 1)
	// This runs, for example, `mastbot hook codex --renew`. It inherits the bot's URL and the token in its environment.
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
	ctx, cancel := context.WithTimeout(ctx, retryLimit)
	defer cancel()
	var fetched json.RawMessage
	err = h.client.Do(ctx, http.MethodGet, "/policy", nil, &fetched)
	_, err = h.keepCopy(fetched, err)
	return err
}

// keepCopy takes the reply and the error of a GET /policy. It stores the new copy if it can, and returns that copy.
// If the bot refused the token, it deletes the old copy instead.
func (h *Hook) keepCopy(fetched json.RawMessage, failure error) (policyCopy, error) {
	kept, isUsable := h.readCopy()
	// A bot of an earlier release answers 404, and gets an empty copy. But if this bot has given a policy that is still
	// usable, a 404 is taken to come from a proxy, and is a failure like any other.
	hasGivenPolicy := isUsable && !kept.isOfEarlierRelease()
	isEarlierRelease := client.HasStatus(failure, http.StatusNotFound) && !hasGivenPolicy
	switch {
	case client.HasStatus(failure, http.StatusUnauthorized):
		h.forgetPolicy()
		return policyCopy{}, failure
	case failure != nil && !isEarlierRelease:
		return policyCopy{}, failure
	}
	kept = policyCopy{Fetched: time.Now(), Policy: fetched}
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
