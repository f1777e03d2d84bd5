package policy

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/webaddress"
)

// This file checks the issuers of a Config, and says which issuers and callers a JWT's claims fit. It verifies no
// signature: whoever calls it must do that.

// Issuer is a service that signs JWTs.
type Issuer struct {
	// URL is what its tokens have as iss, and Audience what they must have in aud.
	URL      string `json:"url"`
	Audience string `json:"audience"`
	// JWKSFile, if set, holds its keys. Otherwise they are found from the URL, by OpenID Connect's discovery.
	JWKSFile string `json:"jwks_file,omitempty"`
	// EmailClaim names the claim that holds the email address that a person has in Slack.
	EmailClaim string `json:"email_claim,omitempty"`
	// Scopes are those that an MCP client is told to ask the issuer for.
	Scopes []string `json:"scopes,omitempty"`
}

// Issuers returns the issuers by name. The caller must not change the map.
func (p *Policy) Issuers() map[string]Issuer { return p.config.Issuers }

func (c *compiler) checkIssuers() {
	for _, name := range slices.Sorted(maps.Keys(c.config.Issuers)) {
		issuer := c.config.Issuers[name]
		if err := webaddress.CheckSecure(issuer.URL); err != nil {
			c.addFault("issuers."+name+".url", "%v", err)
		}
		if strings.TrimSpace(issuer.Audience) == "" {
			c.addFault("issuers."+name+".audience", "is required, or a token that was made for any other service would do")
		}
	}
}

// checkIssuerName reports whether an issuer exists, and adds a fault if not.
func (c *compiler) checkIssuerName(path, name string) bool {
	_, known := c.config.Issuers[name]
	if !known {
		c.addFault(path+".issuer", "%q is not listed under issuers", name)
	}
	return known
}

// addClaimsCondition checks a caller's Issuer, When and Show. It compiles When, and stores that under the caller's name.
func (c *compiler) addClaimsCondition(name string, caller Caller) {
	path := "callers." + name
	if caller.Issuer == "" {
		if caller.When != "" || caller.Show != nil {
			c.addFault(path, "when and show go with issuer")
		}
		return
	}
	known := c.checkIssuerName(path, caller.Issuer)
	if !known {
		return
	}
	switch {
	case caller.TokenSHA256 != "":
		c.addFault(path, "has both token_sha256 and issuer; keep one")
	case strings.TrimSpace(caller.When) == "":
		c.addFault(path+".when", "is required with an issuer, which signs tokens for others too; name yours, as in claims.sub == '...'")
	default:
		c.claimConditions[name] = c.compileExpression(path+".when", caller.When, claimsCondition)
	}
}

// claimsEnv is the CEL environment of a caller's when, whose only variable is claims.
var claimsEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("claims", cel.MapType(cel.StringType, cel.DynType)),
		cel.OptionalTypes(),
		ext.Strings(),
		cel.CrossTypeNumericComparisons(true),
	)
})

// IssuersOf names the issuers whose URL is a JWT's iss, and whose Audience is in its aud. It does not check a signature.
// claims is the JWT's payload, decoded from JSON.
func (p *Policy) IssuersOf(claims approval.Args) (names []string) {
	audiences, isList := claims["aud"].([]any)
	if !isList {
		audiences = []any{claims["aud"]}
	}
	for name, issuer := range p.config.Issuers {
		isAudience := func(audience any) bool { return jsonval.StringOrJSON(audience) == issuer.Audience }
		if jsonval.StringOrJSON(claims["iss"]) == issuer.URL && slices.ContainsFunc(audiences, isAudience) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// CallersFitting names the callers that have one of these issuers, and whose condition holds for a JWT's claims.
// A condition that cannot be evaluated does not hold.
func (p *Policy) CallersFitting(issuers []string, claims approval.Args) (names []string) {
	for name, when := range p.claimConditions {
		if !slices.Contains(issuers, p.config.Callers[name].Issuer) {
			continue
		}
		if value, _, _ := when.program.Eval(map[string]any{"claims": claims}); value == types.True {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
