package tokens

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/policy"
)

// This file says who holds a bearer token that is a JWT. jwtChecker verifies the token against the policy's issuers.
// holderOfJWT then matches its claims to a caller in the configuration, or its email address to a person in Slack.

const (
	maxJWTBytes = 16 << 10
	// acceptedFor is how long a verified token is accepted without being verified again, unless it expires first.
	acceptedFor = time.Minute
)

// algorithms lists the signatures that are accepted. Only the holder of the issuer's private key can make them.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512,
	jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512,
	jose.EdDSA,
}

// EmailDirectory finds people by their email address.
type EmailDirectory interface {
	// UserWithAddress returns a Slack ID, or "" if nobody has the address.
	UserWithAddress(ctx context.Context, email string) (string, error)
}

// verifiedJWT is what is remembered of a JWT that has been verified.
type verifiedJWT struct {
	claims  approval.Args
	issuers []string  // the names of the policy's issuers under which it is valid
	callers []string  // the names of the configuration's callers that its claims fit
	until   time.Time // when it must be verified again
}

// jwtChecker verifies JWTs against the policy's issuers.
type jwtChecker struct {
	rules *policy.Policy
	keys  map[string]*issuerKeys          // by the issuer's name
	cache *lru.Cache[string, verifiedJWT] // by the token's digest
}

func newJWTChecker(rules *policy.Policy) *jwtChecker {
	c := &jwtChecker{rules: rules, keys: map[string]*issuerKeys{}}
	c.cache, _ = lru.New[string, verifiedJWT](cachedTokens)
	for name, issuer := range rules.Issuers() {
		c.keys[name] = &issuerKeys{issuer: issuer}
	}
	return c
}

// refused says why a JWT is not valid. The error wraps ErrUnknown.
func refused(format string, values ...any) error {
	return fmt.Errorf("%w; this JWT is refused, since %s", ErrUnknown, fmt.Sprintf(format, values...))
}

// check verifies a JWT, unless it did so within acceptedFor. Every error is or wraps ErrUnknown.
func (c *jwtChecker) check(ctx context.Context, token, digest string) (verifiedJWT, error) {
	if known, _ := c.cache.Get(digest); time.Now().Before(known.until) {
		return known, nil
	}
	looksLikeJWT := len(token) <= maxJWTBytes && strings.Count(token, ".") == 2
	if len(c.keys) == 0 || !looksLikeJWT {
		return verifiedJWT{}, ErrUnknown
	}
	var found verifiedJWT
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err == nil {
		// The claims are not trusted yet. Until the token is verified below, they only say which issuers to try.
		err = parsed.UnsafeClaimsWithoutVerification(&found.claims)
	}
	if err != nil {
		return verifiedJWT{}, refused("it is malformed, or is not signed with a public-key algorithm")
	}
	failure := errors.New("no issuer has its iss and aud")
	for _, name := range c.rules.IssuersOf(found.claims) {
		keys := c.keys[name] // an oidc.KeySet, which fetches the issuer's public keys when it needs them
		config := &oidc.Config{ClientID: keys.issuer.Audience}
		for _, algorithm := range algorithms {
			config.SupportedSigningAlgs = append(config.SupportedSigningAlgs, string(algorithm))
		}
		verified, err := oidc.NewVerifier(keys.issuer.URL, keys, config).Verify(ctx, token)
		if err != nil {
			failure = err
			continue
		}
		found.issuers = append(found.issuers, name)
		found.until = time.Now().Add(min(time.Until(verified.Expiry), acceptedFor))
	}
	if found.issuers == nil {
		return verifiedJWT{}, refused("%v", failure)
	}
	found.callers = c.rules.CallersFitting(found.issuers, found.claims)
	c.cache.Add(digest, found)
	return found, nil
}

// holderOfJWT returns the one caller or person that a JWT stands for.
func (k *Registry) holderOfJWT(ctx context.Context, token, digest string) (Holder, error) {
	found, err := k.jwts.check(ctx, token, digest)
	if err != nil {
		return Holder{}, err
	}
	proof := requests.Proof{Claims: found.claims}
	person, err := k.personOf(ctx, found)
	switch {
	case err != nil:
		return Holder{}, err
	case len(found.callers) > 1, len(found.callers) == 1 && person != nil:
		return Holder{}, refused("it fits more than one caller")
	case len(found.callers) == 1:
		return k.configuredHolder(found.callers[0], proof), nil
	case person == nil:
		return Holder{}, refused("its claims fit no caller, and no person who may connect")
	}
	return k.personalHolder(*person, proof), nil
}

// personOf returns the person whose email address is in a JWT. It returns nil, with no error, if the JWT names nobody
// whom the policy lets connect an agent through its issuer.
func (k *Registry) personOf(ctx context.Context, found verifiedJWT) (*people.Identity, error) {
	rules := k.people.Policy
	for _, issuer := range rules.PersonalIssuers() {
		email, _ := found.claims[rules.Issuers()[issuer].EmailClaim].(string)
		if !slices.Contains(found.issuers, issuer) || email == "" {
			continue
		}
		// The claim may be missing. If it is there, it may be a boolean or a string.
		verified, hasClaim := found.claims["email_verified"]
		if hasClaim && verified != true && verified != "true" {
			return nil, refused("its address is not verified")
		}
		ctx, cancel := context.WithTimeout(ctx, ownerLookupTimeout)
		who, err := k.findByAddress(ctx, email)
		cancel()
		if err != nil {
			return nil, err
		}
		// IDs is nil if nobody has the address.
		isMember := who.IDs != nil && who.WhyBarred == ""
		switch {
		case isMember && rules.MayConnectThrough(issuer, who.Roles):
			return &who, nil
		case who.RolesIncomplete:
			// A user group could not be read, so they may have the role after all. Refuse then gives CannotCheck.
			return nil, who.Refuse(people.NotAllowed)
		}
	}
	return nil, nil
}

// findByAddress looks a person up in Slack by email. It returns the zero Identity if nobody has that address.
func (k *Registry) findByAddress(ctx context.Context, email string) (people.Identity, error) {
	id, err := k.directory.UserWithAddress(ctx, email)
	if err != nil {
		k.people.Log.WarnContext(ctx, "cannot look an address up in Slack, which needs the scope users:read.email", "error", err)
		return people.Identity{}, &people.Refusal{Ground: people.CannotCheck, Detail: "Slack did not say whose address that is."}
	}
	if id == "" {
		return people.Identity{}, nil
	}
	return k.people.Find(ctx, approval.Person{SlackID: id})
}
