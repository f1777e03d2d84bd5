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

const (
	maxJWTBytes = 16 << 10
	// keysLife is how long an issuer's keys are trusted before they are read again, so that a withdrawn key stops working.
	keysLife = 10 * time.Minute
	// keysPause is the least time between two readings of them, so that forged tokens cannot flood the issuer.
	keysPause   = 2 * time.Second
	keysTimeout = 3 * time.Second
	// acceptedFor is how long a verified token is accepted without being verified again, unless it expires first.
	acceptedFor = time.Minute
)

// algorithms lists the signatures that are accepted. Only the holder of the issuer's private key can make them.
var algorithms = []jose.SignatureAlgorithm{jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA}

// Addresses finds people by their email address.
type Addresses interface {
	// UserWithAddress returns a Slack ID, or "" if nobody has the address.
	UserWithAddress(ctx context.Context, email string) (string, error)
}

// accepted is a JWT that has been verified.
type accepted struct {
	claims approval.Args
	// issuers are those that vouch for it, and callers those that it fits.
	issuers, callers []string
	until            time.Time // when it must be verified again
}

// jwtChecker verifies JWTs against the policy's issuers.
type jwtChecker struct {
	rules    *policy.Policy
	keys     map[string]*issuerKeys       // by the issuer's name
	accepted *lru.Cache[string, accepted] // by the token's digest
}

func newJWTChecker(rules *policy.Policy) *jwtChecker {
	c := &jwtChecker{rules: rules, keys: map[string]*issuerKeys{}}
	c.accepted, _ = lru.New[string, accepted](4096)
	for name, issuer := range rules.Issuers() {
		c.keys[name] = &issuerKeys{issuer: issuer}
	}
	return c
}

// refused says why a JWT is not valid. It is an ErrUnknown.
func refused(format string, values ...any) error {
	return fmt.Errorf("%w; this JWT is refused, since %s", ErrUnknown, fmt.Sprintf(format, values...))
}

func (c *jwtChecker) check(ctx context.Context, token, digest string) (accepted, error) {
	if known, _ := c.accepted.Get(digest); time.Now().Before(known.until) {
		return known, nil
	}
	if len(c.keys) == 0 || len(token) > maxJWTBytes || strings.Count(token, ".") != 2 {
		return accepted{}, ErrUnknown
	}
	var found accepted
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&found.claims) != nil {
		return accepted{}, refused("it is not signed with a public-key algorithm")
	}
	failure := errors.New("no issuer has its iss and aud")
	for _, name := range c.rules.IssuersOf(found.claims) {
		keys := c.keys[name]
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
		return accepted{}, refused("%v", failure)
	}
	found.callers = c.rules.CallersFitting(found.issuers, found.claims)
	c.accepted.Add(digest, found)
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
		return k.listed(found.callers[0], proof), nil
	case person == nil:
		return Holder{}, refused("its claims fit no caller, and no person who may connect")
	}
	return k.personal(*person, proof), nil
}

// personOf returns the person whose address a JWT has, or nil if it names nobody who may connect with it.
func (k *Registry) personOf(ctx context.Context, found accepted) (*people.Identity, error) {
	rules := k.people.Policy
	for _, issuer := range rules.PersonalIssuers() {
		email, _ := found.claims[rules.Issuers()[issuer].EmailClaim].(string)
		if !slices.Contains(found.issuers, issuer) || email == "" {
			continue
		}
		if verified, says := found.claims["email_verified"]; says && verified != true && verified != "true" {
			return nil, refused("its address is not verified")
		}
		ctx, cancel := context.WithTimeout(ctx, ownerLookup)
		who, err := k.findByAddress(ctx, email)
		cancel()
		switch {
		case err != nil:
			return nil, err
		// IDs is nil if nobody has the address.
		case who.IDs != nil && who.Barred == "" && rules.MayConnectThrough(issuer, who.Roles):
			return &who, nil
		case who.Partial: // a user group could not be read, so the refusal is CannotCheck
			return nil, who.Refuse(people.NotAllowed)
		}
	}
	return nil, nil
}

// findByAddress returns the zero Identity if nobody has an address.
func (k *Registry) findByAddress(ctx context.Context, email string) (people.Identity, error) {
	id, err := k.addresses.UserWithAddress(ctx, email)
	if err != nil {
		k.people.Log.WarnContext(ctx, "cannot look an address up in Slack, which needs the scope users:read.email", "error", err)
		return people.Identity{}, &people.Refusal{Ground: people.CannotCheck, Detail: "Slack did not say whose address that is."}
	} else if id == "" {
		return people.Identity{}, nil
	}
	return k.people.Find(ctx, approval.Person{SlackID: id})
}
