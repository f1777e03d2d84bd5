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

// owner returns whose a personal token is, if they may still have one.
func (k *Keeper) owner(ctx context.Context, digest string) (*approval.Person, error) {
	mark, err := k.store.Mark(ctx, "token:"+digest)
	if err != nil {
		return nil, err
	}
	rewind, err := k.store.LastRewind(ctx)
	if err != nil {
		return nil, err
	}
	var kept personal
	if json.Unmarshal(mark.Value, &kept) != nil || kept.Rewind != rewind {
		return nil, ErrUnknown
	}
	ctx, cancel := context.WithTimeout(ctx, ownerLookup)
	defer cancel()
	who, err := k.people.FindEvenOffline(ctx, kept.Owner)
	if err = cmp.Or(err, k.mayConnect(who)); err != nil && !people.CannotCheck.Is(err) {
		return nil, ErrUnknown
	}
	return &who.Person, err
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
	if had = current.Version != ""; had {
		old, err := k.store.Mark(ctx, string(current.Value))
		if err != nil {
			return had, err
		}
		commit.Marks = append(commit.Marks, old)
	}
	if next != nil {
		current.Value, current.Life = []byte(next.Name), next.Life
		commit.Marks = append(commit.Marks, next)
	}
	return had, k.store.Commit(ctx, commit)
}
