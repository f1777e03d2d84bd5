// Package tokens says whose a bearer token is, and hands out personal ones. Only a token's digest is ever kept.
package tokens

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/people"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

const (
	// PersonalLife is how long a personal token lasts.
	PersonalLife = 90 * 24 * time.Hour
	// One caller may make this many calls a second to one replica, and a burst of ten seconds' worth.
	callsPerSecond = 200
	ownerLookup    = 3 * time.Second
)

// What can be wrong with a request's token.
var (
	ErrUnknown = errors.New("send a valid token as Authorization: Bearer TOKEN")
	ErrTooFast = fmt.Errorf("this caller has made more than %d calls a second; slow down", callsPerSecond)
)

// Store is where personal tokens live. A *store.Store is one.
type Store interface {
	Commit(ctx context.Context, c *work.Commit) error
	Mark(ctx context.Context, name string) (*work.Mark, error)
	LastRewind(ctx context.Context) (int64, error)
}

// Keeper knows the tokens.
type Keeper struct {
	store              Store
	people             people.Finder
	callers, approvers map[string]string // by digest
	limits             sync.Map          // of each holder's *rate.Limiter
}

// New returns a Keeper for the tokens of the Finder's policy.
func New(store Store, finder people.Finder) *Keeper {
	k := &Keeper{store: store, people: finder}
	k.callers, k.approvers = finder.Policy.TokenHolders()
	return k
}

const prefix = "mastbot_"

// Make returns a new token.
func Make() string { return prefix + rand.Text() + rand.Text()[:14] }

// Holder is who showed a token: a caller, or else an approver.
type Holder struct {
	policy.Caller
	// Name is the caller's.
	Name  string
	Owner *approval.Person
	// Digest is that of the token.
	Digest string
	// Approver is set in place of all the rest.
	Approver *approval.Person
}

// personal is what is kept of a personal token.
type personal struct {
	Owner approval.Person `json:"owner"`
	// Rewind is the store's last when it was made. A rewind may have undone its revocation, and so ends it.
	Rewind int64 `json:"rewind"`
}

// Bearer returns the token of a request, or "".
func Bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Holder returns whose a token is, and counts a call against them.
func (k *Keeper) Holder(ctx context.Context, token string) (h Holder, err error) {
	rules, digest := k.people.Policy, policy.TokenDigest(token)
	switch {
	case k.approvers[digest] != "":
		return Holder{Approver: &approval.Person{Name: k.approvers[digest]}}, nil
	case k.callers[digest] != "":
		h.Name, h.Owner = k.callers[digest], rules.Owner(k.callers[digest])
	case !strings.HasPrefix(token, prefix):
		return h, ErrUnknown
	default:
		if h.Owner, err = k.owner(ctx, digest); err != nil {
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
func (k *Keeper) read(ctx context.Context, digest string) (kept personal, _ *work.Mark, _ error) {
	mark, err := k.store.Mark(ctx, "token:"+digest)
	if err != nil {
		return kept, nil, err
	}
	if json.Unmarshal(mark.Value, &kept) != nil {
		return kept, nil, ErrUnknown
	}
	rewind, err := k.store.LastRewind(ctx)
	if err != nil {
		return kept, nil, err
	}
	if kept.Rewind != rewind {
		return kept, nil, ErrUnknown
	}
	return kept, mark, nil
}

// owner returns whose a personal token is, if they may still have one. If they may not, it ends the token for good.
func (k *Keeper) owner(ctx context.Context, digest string) (*approval.Person, error) {
	kept, mark, err := k.read(ctx, digest)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, ownerLookup)
	defer cancel()
	who, err := k.people.FindEvenOffline(ctx, kept.Owner)
	err = cmp.Or(err, k.mayConnect(who))
	if err == nil || people.CannotCheck.Is(err) {
		return &who.Person, err
	}
	if who.Unchecked { // they may hold a role through a user group, which only Slack knows
		return nil, &people.Refusal{Ground: people.CannotCheck, Detail: "Slack did not say who may have a token."}
	}
	mark.Life = 0 // so that it stays ended if they come back
	err = k.store.Commit(context.WithoutCancel(ctx), &work.Commit{Label: work.LabelOperator, Marks: []*work.Mark{mark}})
	if err != nil && !errors.Is(err, work.ErrStale) {
		k.people.Log.WarnContext(ctx, "cannot end the token of someone who may no longer have one", "user", kept.Owner.SlackID, "error", err)
	}
	return nil, ErrUnknown
}

// Ended reports whether a caller's token, given by its digest, is known to have been revoked or removed.
func (k *Keeper) Ended(ctx context.Context, caller, digest string) (bool, error) {
	if !strings.HasPrefix(caller, policy.Personal) {
		return k.callers[digest] != caller, nil
	}
	_, err := k.owner(ctx, digest)
	if errors.Is(err, ErrUnknown) || people.CannotCheck.Is(err) {
		return errors.Is(err, ErrUnknown), nil
	}
	return false, err
}

func (k *Keeper) mayConnect(who people.Identity) error {
	if who.Barred != "" || !k.people.Policy.MayConnect(who.Roles) {
		return who.Refuse(people.NotAllowed)
	}
	return nil
}

// Connect gives a person a token, which ends any that they had.
func (k *Keeper) Connect(ctx context.Context, p approval.Person) (string, error) {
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
	kept := personal{Owner: who.Person, Rewind: rewind}
	_, err = k.replace(ctx, p, &work.Mark{Name: "token:" + policy.TokenDigest(token), Value: []byte(jsonval.Compact(kept)), Life: PersonalLife})
	return token, err
}

// Disconnect ends a person's token, and reports whether they had one.
func (k *Keeper) Disconnect(ctx context.Context, p approval.Person) (bool, error) {
	return k.replace(ctx, p, nil)
}

func (k *Keeper) replace(ctx context.Context, p approval.Person, next *work.Mark) (had bool, _ error) {
	current, err := k.store.Mark(ctx, "token-of:"+p.SlackID)
	if err != nil {
		return false, err
	}
	commit := &work.Commit{Label: work.LabelOperator, Barrier: true, Marks: []*work.Mark{current}}
	if current.Version != "" {
		old, err := k.store.Mark(ctx, string(current.Value))
		if err != nil {
			return false, err
		}
		had = old.Version != ""
		commit.Marks = append(commit.Marks, old)
	}
	if next != nil {
		current.Value, current.Life = []byte(next.Name), next.Life
		commit.Marks = append(commit.Marks, next)
	}
	return had, k.store.Commit(ctx, commit)
}
