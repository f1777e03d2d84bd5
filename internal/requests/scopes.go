package requests

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/lazy"
	"github.com/mastbot/mastbot/internal/work"
)

// Freezes is what is frozen. It maps each scope to words that say who froze it and why. A scope is "server:NAME",
// "rule:NAME" or "caller:NAME". The scope "" is everything.
type Freezes map[string]string

// ReadFreezes reads what is frozen now.
func ReadFreezes(ctx context.Context, store work.ValueReader) (Freezes, error) {
	raw, err := store.RawValuesAt(ctx, work.Freeze.Key(""), work.NarrowFreezes.Key(""))
	if err != nil {
		return nil, err
	}
	wide, wideErr := work.Freeze.Decode(raw[0])
	narrow, narrowErr := work.NarrowFreezes.Decode(raw[1])
	if err := cmp.Or(wideErr, narrowErr); err != nil {
		return nil, err
	}
	all := Freezes{}
	maps.Copy(all, narrow.Data)
	if wide.Exists() {
		all[""] = wide.Data
	}
	return all, nil
}

// covering returns the words of a freeze that covers one of some scopes, or "".
func (f Freezes) covering(scopes []string) string {
	words := f[""]
	for _, scope := range scopes {
		words = cmp.Or(words, f[scope])
	}
	return words
}

// Words lists the words of each freeze. A freeze of everything comes first.
func (f Freezes) Words() (words []string) {
	for _, scope := range slices.Sorted(maps.Keys(f)) {
		words = append(words, f[scope])
	}
	return words
}

// scopesOf lists the scopes that a call is in, under each of some rules.
func scopesOf(call approval.Call, rules ...string) []string {
	scopes := []string{} // never nil, since a commit with nil scopes checks no freeze at all
	add := func(kind, name string) {
		if name != "" && !slices.Contains(scopes, kind+name) {
			scopes = append(scopes, kind+name)
		}
	}
	add("server:", call.Server)
	add("caller:", call.Caller)
	if strings.HasPrefix(call.Caller, approval.Personal) {
		add("caller:"+approval.Personal, call.RequesterID)
	}
	for _, rule := range rules {
		add("rule:", rule)
	}
	return scopes
}

// scopes lists those that a request is in. It counts both the rule that is stored and the one that it has now.
func (s *Service) scopes(r *approval.Request) []string {
	terms, _ := s.cfg.Policy.Terms(r.Call)
	return scopesOf(r.Call, r.Terms.Rule, terms.Rule)
}

// Frozen says who froze approvals for a new call and why, or is "" if no freeze covers it.
func (s *Service) Frozen(ctx context.Context, call approval.Call) (string, error) {
	freezes, err := ReadFreezes(ctx, s.cfg.Store)
	return s.frozenFor(freezes, call), err
}

func (s *Service) frozenFor(freezes Freezes, call approval.Call) string {
	if len(freezes) == 0 {
		return ""
	}
	return freezes.covering(s.scopes(&approval.Request{Call: call}))
}

var (
	looksLikeScope = lazy.Regexp(`(?i)^(?:server|rule|caller):\S+`)
	// personalScope fits a person's own agents by their Slack ID, which no list holds.
	personalScope = lazy.Regexp(`^caller:personal:[UW][A-Z0-9]+$`)
)

// splitScope returns the scope among known with which a text begins, and the rest. If the text begins with
// something else that looks like a scope, that is given as unknown.
func splitScope(text string, known []string) (scope, unknown, rest string) {
	text = strings.TrimSpace(text)
	for _, candidate := range known {
		if strings.HasPrefix(text+" ", candidate+" ") && len(candidate) > len(scope) {
			scope = candidate
		}
	}
	if first := looksLikeScope().FindString(text); scope == "" && personalScope().MatchString(first) {
		scope = first
	} else if scope == "" {
		unknown = first
	}
	return scope, unknown, strings.TrimSpace(text[len(scope):])
}
