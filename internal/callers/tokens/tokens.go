// Package tokens says who holds a bearer token, and hands out personal tokens.
//
// Only a token's digest is ever kept. The policy lists the digests of callers' and approvers' tokens. A personal
// token's digest is in the store, and its owner is checked each time that it is used.
//
// A JWT is checked against its issuer's keys, and is never kept.
//
// Start with [Registry.Holder]. [Registry.Connect] makes a personal token.
package tokens

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

const (
	// PersonalLife is how long a personal token lasts.
	PersonalLife = 90 * 24 * time.Hour
	// One caller may make this many calls a second to one replica, and a burst of ten seconds' worth.
	callsPerSecond = 200
	// ownerLookupTimeout bounds the time that is spent asking Slack about a token's owner.
	ownerLookupTimeout = 3 * time.Second
	// cachedTokens is how many personal tokens a replica remembers, and also how many JWTs.
	cachedTokens = 4096
)

// What can be wrong with a request's token.
var (
	ErrUnknown = errors.New("send a valid token as Authorization: Bearer TOKEN")
	ErrTooFast = fmt.Errorf("this caller has made more than %d calls a second; slow down", callsPerSecond)
)

// Store is where personal tokens live. A *store.Store is one.
type Store interface {
	Commit(ctx context.Context, c *work.Commit) error
	work.ValueReader
	work.ValueLister
	// LastRewind returns a number that changes at each rewind. A personal token that was made before one is not valid.
	LastRewind(ctx context.Context) (int64, error)
}

// Registry knows the policy's tokens and the personal ones. It is safe for concurrent use.
type Registry struct {
	store              Store
	people             people.Finder
	callers, approvers map[string]string               // their names, by their token's digest
	limits             sync.Map                        // from a caller's name to its *rate.Limiter
	recent             *lru.Cache[string, recentToken] // personal tokens that were just read, by digest
	jwts               *jwtChecker
	directory          EmailDirectory
}

// New returns a Registry for the tokens of the Finder's policy.
func New(store Store, finder people.Finder, directory EmailDirectory) *Registry {
	k := &Registry{store: store, people: finder, directory: directory, jwts: newJWTChecker(finder.Policy)}
	k.recent, _ = lru.New[string, recentToken](cachedTokens)
	k.callers, k.approvers = finder.Policy.TokenHolders()
	return k
}

// prefix begins every token that Make returns. A token that lacks it, and that the policy does not list, is taken for a JWT.
const prefix = "mastbot_"

// Make returns a new token, which is the prefix and 40 random characters. It stores nothing.
func Make() string { return prefix + rand.Text() + rand.Text()[:14] }

// Holder is who showed a token: a caller, or else an approver.
type Holder struct {
	// Caller holds the caller's settings, such as the servers that it may use.
	policy.Caller
	// Name is the caller's name. For a personal token it is policy.PersonalPrefix followed by the owner.
	Name  string
	Owner *approval.Person // who counts as asking, or nil
	Proof requests.Proof   // the token's digest, or the JWT's claims
	// Approver is nil for a caller. For an approver it is the only field that is set.
	Approver *approval.Person
}

// Bearer returns the token of a request, or "".
func Bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Asking returns q with the holder's proof, settings and owner filled in.
func (h Holder) Asking(q requests.Question) requests.Question {
	q.Proof = h.Proof
	q.Settings = h.Caller
	q.Requester = h.Owner
	return q
}

// Who says on whose behalf the holder uses an MCP server. A person's own agent acts for that person. A caller from the
// configuration acts only for itself, even if it has an owner.
func (h Holder) Who() upstream.OnBehalfOf {
	// WhoMakes applies that rule to a call, so one is made up for it. It does not look at the call's time.
	call := approval.Call{Caller: h.Name}.AskedBy(h.Owner, time.Time{})
	return upstream.WhoMakes(call)
}

// Holder returns who holds a token, and counts one call against a caller's rate limit. Approvers have no limit. The
// error wraps [ErrUnknown] for a token that is not valid, and is [ErrTooFast] for a caller over its limit. Any other
// error means that the token could not be checked.
func (k *Registry) Holder(ctx context.Context, token string) (h Holder, err error) {
	digest := policy.TokenDigest(token)
	switch {
	case k.approvers[digest] != "":
		return Holder{Approver: &approval.Person{Name: k.approvers[digest]}}, nil
	case k.callers[digest] != "":
		h = k.configuredHolder(k.callers[digest], requests.Proof{TokenDigest: digest})
	case strings.HasPrefix(token, prefix):
		var owner people.Identity
		owner, err = k.checkOwner(ctx, digest)
		h = k.personalHolder(owner, requests.Proof{TokenDigest: digest})
	default:
		h, err = k.holderOfJWT(ctx, token, digest)
	}
	if err != nil {
		return Holder{}, err
	}
	if !k.limiterOf(h.Name).Allow() {
		return h, ErrTooFast
	}
	return h, nil
}

func (k *Registry) limiterOf(caller string) *rate.Limiter {
	stored, known := k.limits.Load(caller)
	if !known {
		stored, _ = k.limits.LoadOrStore(caller, rate.NewLimiter(callsPerSecond, 10*callsPerSecond))
	}
	limiter, _ := stored.(*rate.Limiter)
	return limiter
}

// configuredHolder returns the Holder for a caller that the configuration names.
func (k *Registry) configuredHolder(name string, proof requests.Proof) Holder {
	settings, _ := k.people.Policy.Caller(name)
	return Holder{Caller: settings, Name: name, Owner: k.people.Policy.Owner(name), Proof: proof}
}

// personalHolder returns the Holder for a person's own agent.
func (k *Registry) personalHolder(who people.Identity, proof requests.Proof) Holder {
	return Holder{
		Caller: k.people.Policy.PersonalCaller(who.Roles),
		Name:   policy.PersonalPrefix + who.Person.String(),
		Owner:  &who.Person,
		Proof:  proof,
	}
}

// Ended reports whether a caller's token, given by its digest, is known to have been revoked or removed. A token
// whose owner cannot be checked just now has not ended. It must not be asked about a JWT.
func (k *Registry) Ended(ctx context.Context, caller, digest string) (bool, error) {
	if !strings.HasPrefix(caller, policy.PersonalPrefix) {
		return k.callers[digest] != caller, nil
	}
	_, err := k.checkOwner(ctx, digest)
	switch {
	case errors.Is(err, ErrUnknown):
		return true, nil
	case people.CannotCheck.Is(err):
		return false, nil
	}
	return false, err
}
