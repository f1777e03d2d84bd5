package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/policy"
)

func withIssuers(callers map[string]policy.Caller, personal ...policy.PersonalTokens) policy.Config {
	return policy.Config{
		Approvers: map[string]string{"ana": "U0ANA", "ben": "U0BEN", "cy": "U0CY"}, Defaults: policy.Terms{Channel: "cards"},
		Issuers: map[string]policy.Issuer{"ci": {URL: "https://ci.test", Audience: "bot"}, "other": {URL: "https://other.test", Audience: "bot"}},
		Callers: callers, PersonalTokens: personal,
	}
}

func TestAJWTFitsOnlyTheCallersOfItsIssuer(t *testing.T) {
	rules, _ := policy.New(withIssuers(map[string]policy.Caller{
		"web": {Issuer: "ci", When: "claims.repo == 'web'"}, "any": {Issuer: "other", When: "claims.repo != 'web'"},
	}))
	for name, c := range map[string]struct {
		claims approval.Args
		want   string
	}{
		"its own":              {approval.Args{"iss": "https://ci.test", "aud": "bot", "repo": "web"}, "[web]"},
		"one audience of many": {approval.Args{"iss": "https://ci.test", "aud": []any{"x", "bot"}, "repo": "web"}, "[web]"},
		"another audience":     {approval.Args{"iss": "https://ci.test", "aud": "x", "repo": "web"}, "[]"},
		"another issuer":       {approval.Args{"iss": "https://other.test", "aud": "bot", "repo": "web"}, "[]"},
		"a claim is missing":   {approval.Args{"iss": "https://other.test", "aud": "bot"}, "[]"},
	} {
		if got := fmt.Sprint(rules.CallersFitting(rules.IssuersOf(c.claims), c.claims)); got != c.want {
			t.Errorf("%s: it fits %s, want %s", name, got, c.want)
		}
	}
}

func TestUnsafeUsesOfAnIssuerAreRefused(t *testing.T) {
	caller := func(c policy.Caller) policy.Config { return withIssuers(map[string]policy.Caller{"web": c}) }
	issuer := func(i policy.Issuer) policy.Config {
		config := withIssuers(nil)
		config.Issuers["ci"] = i
		return config
	}
	for want, config := range map[string]policy.Config{
		"is required with an issuer": caller(policy.Caller{Issuer: "ci"}),
		"not listed under issuers":   caller(policy.Caller{Issuer: "typo", When: "true"}),
		"keep one":                   caller(policy.Caller{Issuer: "ci", When: "true", TokenSHA256: policy.TokenDigest("x")}),
		"true or false":              caller(policy.Caller{Issuer: "ci", When: "1"}),
		"https://":                   issuer(policy.Issuer{URL: "http://ci.test", Audience: "bot"}),
		"audience: is required":      issuer(policy.Issuer{URL: "https://ci.test"}),
		"needs email_claim":          withIssuers(nil, policy.PersonalTokens{Who: []string{"ana"}, Issuer: "ci"}),
	} {
		if _, err := policy.New(config); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestAPersonsEntriesAddUp(t *testing.T) {
	rules, _ := policy.New(withIssuers(nil,
		policy.PersonalTokens{Who: []string{"ana", "ben"}, Servers: []string{"web"}},
		policy.PersonalTokens{Who: []string{"ben"}, Servers: []string{"db"}},
	))
	for name, want := range map[string][2]bool{"ana": {true, false}, "ben": {true, true}, "cy": {false, false}} {
		caller := rules.PersonalCaller([]string{name})
		if got := [2]bool{caller.MayUse("web"), caller.MayUse("db")}; got != want {
			t.Errorf("%s may use web and db: %v, want %v", name, got, want)
		}
	}
}
