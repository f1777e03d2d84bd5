// Package tokens says who holds a bearer token, and hands out personal tokens.
//
// Only a token's digest is ever kept. The policy lists the digests of callers' and approvers' tokens. A personal
// token's digest is in the store, and its owner is checked each time that it is used.
//
// Start with [Registry.Holder]. [Registry.Connect] makes a personal token.
package tokens

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

const (
	// PersonalLife is how long a personal token lasts.
	PersonalLife = 90 * 24 * time.Hour
	// One caller may make this many calls a second to one replica, and a burst of ten seconds' worth.
	callsPerSecond = 200
	// ownerLookup bounds the time that is spent asking Slack about a token's owner.
	ownerLookup = 3 * time.Second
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
	LastRewind(ctx context.Context) (int64, error)
}

// Registry knows the policy's tokens and the personal ones. It is safe for concurrent use.
type Registry struct {
	store              Store
	people             people.Finder
	callers, approvers map[string]string // by digest
	limits             sync.Map          // of each holder's *rate.Limiter
}

// New returns a Registry for the tokens of the Finder's policy.
func New(store Store, finder people.Finder) *Registry {
	k := &Registry{store: store, people: finder}
	k.callers, k.approvers = finder.Policy.TokenHolders()
	return k
}

const prefix = "mastbot_"

// Make returns a new random token, and stores nothing.
func Make() string { return prefix + rand.Text() + rand.Text()[:14] }

// Holder is who showed a token: a caller, or else an approver.
type Holder struct {
	policy.Caller
	// Name is the caller's name. For a personal token it is policy.Personal followed by the owner.
	Name  string
	Owner *approval.Person
	// Digest is the digest of the token.
	Digest string
	// Approver is nil for a caller. For an approver it is the only field that is set.
	Approver *approval.Person
}

// personal is what is kept of a personal token.
type personal struct {
	Owner approval.Person `json:"owner"`
	// Rewind is the store's last rewind when the token was made. A later rewind ends the token, since it may have undone
	// a revocation.
	Rewind int64 `json:"rewind"`
	// UserGroups lists the owner's user groups when the token was made. It is nil in store format 2, which did not record
	// them.
	UserGroups []string `json:"user_groups"`
}

var (
	// personalTokens holds each personal token, by its digest.
	personalTokens = work.Kind[personal]{Prefix: "token:", Life: PersonalLife}
	// tokenOfPerson maps a person's Slack ID to the key of their entry in personalTokens.
	tokenOfPerson = work.Kind[string]{Prefix: "token-of:", Life: PersonalLife}
)

// Bearer returns the token of a request, or "".
func Bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Holder returns who holds a token, and counts one call against a caller's rate limit. Approvers have no limit. It
// returns [ErrUnknown] for a token that is not valid, and [ErrTooFast] for a caller over its limit. Any other error
// means that the token could not be checked.
func (k *Registry) Holder(ctx context.Context, token string) (h Holder, err error) {
	rules := k.people.Policy
	digest := policy.TokenDigest(token)
	switch {
	case k.approvers[digest] != "":
		return Holder{Approver: &approval.Person{Name: k.approvers[digest]}}, nil
	case k.callers[digest] != "":
		h.Name = k.callers[digest]
		h.Owner = rules.Owner(k.callers[digest])
	case !strings.HasPrefix(token, prefix):
		return h, ErrUnknown
	default:
		h.Owner, err = k.owner(ctx, digest)
		if err != nil {
			return h, err
		}
		h.Name = policy.Personal + h.Owner.String()
	}
	h.Digest = digest
	h.Caller, _ = rules.Caller(h.Name)
	limit, known := k.limits.Load(h.Name)
	if !known {
		limit, _ = k.limits.LoadOrStore(h.Name, rate.NewLimiter(callsPerSecond, 10*callsPerSecond))
	}
	if limiter, _ := limit.(*rate.Limiter); !limiter.Allow() {
		return h, ErrTooFast
	}
	return h, nil
}

// read returns what is kept of a personal token, or ErrUnknown if it has ended.
func (k *Registry) read(ctx context.Context, digest string) (*work.Value[personal], error) {
	kept, err := personalTokens.Read(ctx, k.store, digest)
	if err != nil {
		return nil, err
	}
	if !kept.Exists() {
		return nil, ErrUnknown
	}
	rewind, err := k.store.LastRewind(ctx)
	if err != nil {
		return nil, err
	}
	if kept.Data.Rewind != rewind {
		return nil, ErrUnknown
	}
	return kept, nil
}

// owner returns who owns a personal token, or ErrUnknown if they may no longer have one. If they have left the
// workspace or a user group, it also deletes the token.
func (k *Registry) owner(ctx context.Context, digest string) (*approval.Person, error) {
	kept, err := k.read(ctx, digest)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, ownerLookup)
	defer cancel()
	who, err := k.people.FindEvenOffline(ctx, kept.Data.Owner)
	err = cmp.Or(err, k.mayConnect(who))
	if err == nil || people.CannotCheck.Is(err) {
		return &who.Person, err
	}
	if who.Unchecked { // they may hold a role through a user group, which only Slack knows
		return nil, &people.Refusal{Ground: people.CannotCheck, Detail: "Slack did not say who may have a token."}
	}
	if !k.hasLeft(who, kept.Data) { // only the configuration has changed, and it may change back
		return nil, ErrUnknown
	}
	commit := &work.Commit{Label: work.LabelOperator}
	kept.Delete(commit) // so that it stays ended if they come back
	err = k.store.Commit(context.WithoutCancel(ctx), commit)
	if err != nil && !errors.Is(err, work.ErrStale) {
		k.people.Log.WarnContext(ctx, "cannot end the token of someone who may no longer have one", "user", kept.Data.Owner.SlackID, "error", err)
	}
	return nil, ErrUnknown
}

// hasLeft reports whether Slack says that a token's owner has left the workspace, or a user group that they were in.
func (k *Registry) hasLeft(owner people.Identity, token personal) bool {
	return owner.Barred != "" || slices.ContainsFunc(k.people.Policy.UserGroups(), func(group string) bool {
		wasIn := token.UserGroups == nil || slices.Contains(token.UserGroups, group)
		return wasIn && !slices.Contains(owner.UserGroups, group)
	})
}

// Ended reports whether a caller's token, given by its digest, is known to have been revoked or removed. A token
// whose owner cannot be checked just now has not ended.
func (k *Registry) Ended(ctx context.Context, caller, digest string) (bool, error) {
	if !strings.HasPrefix(caller, policy.Personal) {
		return k.callers[digest] != caller, nil
	}
	_, err := k.owner(ctx, digest)
	if errors.Is(err, ErrUnknown) || people.CannotCheck.Is(err) {
		return errors.Is(err, ErrUnknown), nil
	}
	return false, err
}

func (k *Registry) mayConnect(who people.Identity) error {
	if who.Barred != "" || !k.people.Policy.MayConnect(who.Roles) {
		return who.Refuse(people.NotAllowed)
	}
	return nil
}

// Connect gives a person a new token, which ends any that they had. It refuses a person whom the policy does not let
// connect. With an error, the token must not be used, even if one is returned.
func (k *Registry) Connect(ctx context.Context, p approval.Person) (string, error) {
	who, err := k.people.Find(ctx, p)
	if err := cmp.Or(err, k.mayConnect(who)); err != nil {
		return "", err
	}
	rewind, err := k.store.LastRewind(ctx)
	if err != nil {
		return "", err
	}
	if rewind < 0 {
		return "", work.ErrUnconfirmed
	}
	token := Make()
	digest := policy.TokenDigest(token)
	commit := &work.Commit{Label: work.LabelOperator, Barrier: true}
	current, _, err := k.endCurrent(ctx, commit, p)
	if err != nil {
		return "", err
	}
	current.Data = personalTokens.Key(digest)
	current.Save(commit)
	personalTokens.New(digest, personal{Owner: who.Person, Rewind: rewind, UserGroups: append([]string{}, who.UserGroups...)}).Save(commit)
	return token, k.store.Commit(ctx, commit)
}

// Disconnect ends a person's token, and reports whether they had one.
func (k *Registry) Disconnect(ctx context.Context, p approval.Person) (bool, error) {
	commit := &work.Commit{Label: work.LabelOperator, Barrier: true}
	current, had, err := k.endCurrent(ctx, commit, p)
	if err != nil {
		return false, err
	}
	current.Delete(commit)
	return had, k.store.Commit(ctx, commit)
}

// endCurrent has commit delete a person's token, if they have one. It returns their entry in tokenOfPerson.
func (k *Registry) endCurrent(ctx context.Context, commit *work.Commit, p approval.Person) (_ *work.Value[string], had bool, _ error) {
	current, err := tokenOfPerson.Read(ctx, k.store, p.SlackID)
	if err != nil || !current.Exists() {
		return current, false, err
	}
	token, err := personalTokens.Read(ctx, k.store, strings.TrimPrefix(current.Data, personalTokens.Prefix))
	if err != nil {
		return nil, false, err
	}
	token.Delete(commit)
	return current, token.Exists(), nil
}
