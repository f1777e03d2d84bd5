package requests

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/lazy"
	"github.com/mastbot/mastbot/internal/work"
)

// This file reads which scopes are frozen, works out which a call is in, and finds the scope in the text of a freeze
// command.

// Freezes is what is frozen. It maps each scope to words that say who froze it and why. A scope is "server:NAME",
// "rule:NAME" or "caller:NAME". The scope "" is everything.
type Freezes map[string]string

// ReadFreezes reads what is frozen now.
func ReadFreezes(ctx context.Context, store work.ValueReader) (Freezes, error) {
	// Each kind has one stored value, whose ID is "". Freeze is the freeze of everything, and NarrowFreezes has the rest.
	raw, err := store.RawValuesAt(ctx, work.Freeze.Key(""), work.NarrowFreezes.Key(""))
	if err != nil {
		return nil, err
	}
	wide, wideErr := work.Freeze.Decode(raw[0])
	narrow, narrowErr := work.NarrowFreezes.Decode(raw[1])
	if wideErr != nil {
		return nil, wideErr
	}
	if narrowErr != nil {
		return nil, narrowErr
	}
	all := Freezes{}
	maps.Copy(all, narrow.Data)
	if wide.Exists() {
		all[""] = wide.Data
	}
	return all, nil
}

// covering returns the words of the freeze of everything, or else those of the first of scopes that is frozen. It is
// "" if none is.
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

// scopesOf lists the scopes that a call is in: those of its server, its caller and the rules that are named.
// For example, "server:db", "caller:ci" and "rule:migrations".
func scopesOf(call approval.Call, rules ...string) []string {
	scopes := []string{} // never nil, since a commit with nil scopes checks no freeze at all
	add := func(kind, name string) {
		if name != "" && !slices.Contains(scopes, kind+name) {
			scopes = append(scopes, kind+name)
		}
	}
	add("server:", call.Server)
	add("caller:", call.Caller)
	// A person's own agent can also be frozen by that person's Slack ID, as in "caller:personal:U0123".
	if strings.HasPrefix(call.Caller, approval.PersonalPrefix) {
		add("caller:"+approval.PersonalPrefix, call.RequesterID)
	}
	for _, rule := range rules {
		add("rule:", rule)
	}
	return scopes
}

// scopeLister is Service.freezeScopes, or storedScopes where there is no policy at hand.
type scopeLister func(*approval.Request) []string

// storedScopes lists the scopes that a request is in, going by the rule that is stored with it.
func storedScopes(r *approval.Request) []string { return scopesOf(r.Call, r.Terms.Rule) }

// freezeScopes lists the scopes that a request is in. The policy may have changed since the request was made, so it
// counts both the rule that is stored and the one that matches now.
func (s *Service) freezeScopes(r *approval.Request) []string {
	terms, _ := s.cfg.Policy.Terms(r.Call) // if policy now denies the call, terms names no rule
	return scopesOf(r.Call, r.Terms.Rule, terms.Rule)
}

// Frozen says who froze approvals for a new call and why, or is "" if no freeze covers it.
func (s *Service) Frozen(ctx context.Context, call approval.Call) (string, error) {
	freezes, err := ReadFreezes(ctx, s.cfg.Store)
	return s.frozenFor(freezes, call), err
}

// frozenFor is Frozen for freezes that have been read already.
func (s *Service) frozenFor(freezes Freezes, call approval.Call) string {
	if len(freezes) == 0 {
		return ""
	}
	return freezes.covering(s.freezeScopes(&approval.Request{Call: call}))
}

var (
	// looksLikeScope matches a first word such as "server:db", in any case.
	looksLikeScope = lazy.Regexp(`(?i)^(?:server|rule|caller):[^\s\pZ]+`)
	// personalScope matches a scope such as "caller:personal:U0123". It counts as known, since no list holds every person.
	personalScope = lazy.Regexp(`^caller:personal:[UW][A-Z0-9]+$`)
)

// splitScope splits the text of a freeze command into the longest known scope with which it begins, and the rest. A
// first word that only looks like a scope is returned as unknown, and stays in the rest. If "server:db" is known:
//
//	text                      scope        unknown       rest
//	"server:db a migration"   "server:db"  ""            "a migration"
//	"server:db2 a migration"  ""           "server:db2"  "server:db2 a migration"
//	"a migration"             ""           ""            "a migration"
func splitScope(text string, known []string) (scope, unknown, rest string) {
	text = strings.TrimSpace(text)
	for _, candidate := range known {
		// It must match whole words. A rule's name may be several.
		after, found := strings.CutPrefix(text, candidate)
		endsAWord := after == "" || strings.IndexFunc(after, unicode.IsSpace) == 0
		if found && endsAWord && len(candidate) > len(scope) {
			scope = candidate
		}
	}
	if scope == "" {
		firstWord := looksLikeScope().FindString(text)
		if personalScope().MatchString(firstWord) {
			scope = firstWord
		} else {
			unknown = firstWord
		}
	}
	return scope, unknown, strings.TrimSpace(text[len(scope):])
}
