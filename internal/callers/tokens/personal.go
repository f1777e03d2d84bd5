package tokens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
	"github.com/mastbot/mastbot/policy"
)

// This file issues, checks, lists and revokes personal tokens. The store keeps each token's digest, and never the token.

// maxPerPerson is how many tokens one person may hold.
const maxPerPerson = 20

const maxLabelLength = 40

// recentFor is how long a replica accepts a token without reading it from the store again.
const recentFor = 250 * time.Millisecond

// ErrTooMany is the error for one token more than a person may hold.
var ErrTooMany = fmt.Errorf("a person may hold %d tokens", maxPerPerson)

// storedToken is what the store holds of a personal token.
type storedToken struct {
	Owner approval.Person `json:"owner"`
	// Rewind is the store's LastRewind when the token was made, a number that changes at each rewind.
	// A later rewind ends the token, since it may have undone
	// a revocation.
	Rewind int64 `json:"rewind"`

	// The remaining fields are missing from a token that an earlier release stored.

	// UserGroups lists the owner's user groups when the token was made. It is nil only for such an earlier token.
	UserGroups []string  `json:"user_groups"`
	Label      string    `json:"label,omitempty"`
	Issued     time.Time `json:"issued,omitzero"`
}

var (
	// personalTokens holds each personal token, by its digest, for the 90 days of PersonalLife.
	personalTokens = work.Kind[storedToken]{Prefix: "token:", Life: PersonalLife}
	// tokensOfPerson lists each person's tokens, by Slack ID. The value holds their keys in personalTokens, each followed
	// by a space: "token:DIGEST1 token:DIGEST2 ".
	tokensOfPerson = work.Kind[string]{Prefix: "token-of:", Life: PersonalLife}
)

// Token describes a personal token. Nothing in it is secret.
type Token struct {
	ID    string          `json:"id"`
	Owner approval.Person `json:"owner"`
	Label string          `json:"label,omitempty"`
	// Issued is zero for a token that an earlier release made.
	Issued time.Time `json:"issued,omitzero"`

	kept *work.Value[storedToken] // its entry in personalTokens, through which a commit can save or delete it
}

// idOf returns the short ID by which people name a token.
func idOf(digest string) string { return digest[:12] }

func describe(kept *work.Value[storedToken]) Token {
	digest := personalTokens.IDOf(kept)
	return Token{ID: idOf(digest), Owner: kept.Data.Owner, Label: kept.Data.Label, Issued: kept.Data.Issued, kept: kept}
}

// auditRecord returns the record that says who issued or revoked the token. It stores nothing.
func (t Token) auditRecord(event approval.Event, by approval.Person, via approval.Surface) work.Audit {
	return work.Audit{Record: approval.Record{
		Time:      time.Now().UTC(),
		Event:     event,
		Actor:     by,
		Via:       via,
		Requester: &t.Owner,
		Caller:    policy.PersonalPrefix + t.Owner.String(),
		Token:     t.ID,
		Note:      t.Label,
	}}
}

// recentToken is what the store held of a personal token a moment ago.
type recentToken struct {
	kept  *work.Value[storedToken]
	until time.Time
}

// read returns what is stored of a personal token, or ErrUnknown if the token has expired, was revoked or was made
// before the last rewind. It caches a valid token, and so may return one for up to recentFor after it has ended.
func (k *Registry) read(ctx context.Context, digest string) (*work.Value[storedToken], error) {
	now := time.Now()
	if recent, _ := k.recent.Get(digest); now.Before(recent.until) {
		return recent.kept, nil
	}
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
	k.recent.Add(digest, recentToken{kept, now.Add(recentFor)})
	return kept, nil
}

// checkOwner returns who owns a personal token, or ErrUnknown if they may no longer have one. If that is because they
// have left the workspace or a user group, it also deletes the token.
func (k *Registry) checkOwner(ctx context.Context, digest string) (who people.Identity, _ error) {
	kept, err := k.read(ctx, digest)
	if err != nil {
		return who, err
	}
	ctx, cancel := context.WithTimeout(ctx, ownerLookupTimeout)
	defer cancel()
	// If Slack does not answer, this sets who.SlackNotAsked, and gives only the roles that need no user group.
	who, err = k.people.FindEvenOffline(ctx, kept.Data.Owner)
	if err == nil {
		err = k.checkMayConnect(who)
	}
	if err == nil || people.CannotCheck.Is(err) {
		return who, err
	}
	if who.SlackNotAsked { // only Slack knows whether they hold a role through a user group
		return who, &people.Refusal{Ground: people.CannotCheck, Detail: "Slack did not say who may have a token."}
	}
	if !k.hasLeft(who, kept.Data) { // only the configuration has changed, and it may change back
		return who, ErrUnknown
	}
	k.deleteLeaversToken(ctx, digest, kept)
	return who, ErrUnknown
}

// deleteLeaversToken revokes the token of someone who has left, so that it stays ended if they come back. A failure is
// only logged, since the token is refused anyway.
func (k *Registry) deleteLeaversToken(ctx context.Context, digest string, kept *work.Value[storedToken]) {
	commit := &work.Commit{Label: work.LabelAdmin}
	// No person ends it, so the record has neither an actor nor a surface.
	ended := describe(kept).auditRecord(approval.EventTokenRevoked, approval.Person{}, "")
	ended.Reason = "Its owner has left the workspace, or the group that let them have it."
	commit.Audit = []work.Audit{ended}
	kept.Delete(commit)
	err := k.store.Commit(context.WithoutCancel(ctx), commit)
	k.recent.Remove(digest)
	if err != nil && !errors.Is(err, work.ErrStale) {
		k.people.Log.WarnContext(ctx, "cannot end the token of someone who may no longer have one",
			"user", kept.Data.Owner.SlackID, "error", err)
	}
}

// hasLeft reports whether Slack says that a token's owner has left the workspace, or a user group that they were in.
// An owner who is barred, such as one who was deactivated or made a guest, counts as having left the workspace.
func (k *Registry) hasLeft(owner people.Identity, token storedToken) bool {
	return owner.WhyBarred != "" || slices.ContainsFunc(k.people.Policy.UserGroups(), func(group string) bool {
		// An earlier release recorded no groups, so its token counts as having had them all.
		wasIn := token.UserGroups == nil || slices.Contains(token.UserGroups, group)
		return wasIn && !slices.Contains(owner.UserGroups, group)
	})
}

// checkMayConnect returns a refusal unless the policy lets a person have a personal token.
func (k *Registry) checkMayConnect(who people.Identity) error {
	if who.WhyBarred != "" || !k.people.Policy.MayConnect(who.Roles) {
		return who.Refuse(people.NotAllowed)
	}
	return nil
}

// tokensOf returns a person's tokens that still work. It also returns their entry in tokensOfPerson, for saving again.
func (k *Registry) tokensOf(ctx context.Context, p approval.Person) (held []Token, _ *work.Value[string], _ error) {
	list, err := tokensOfPerson.Read(ctx, k.store, p.SlackID)
	if err != nil {
		return nil, nil, err
	}
	for key := range strings.FieldsSeq(list.Data) {
		kept, err := k.read(ctx, strings.TrimPrefix(key, personalTokens.Prefix))
		if err == nil {
			held = append(held, describe(kept))
		} else if !errors.Is(err, ErrUnknown) {
			return nil, nil, err
		}
	}
	return held, list, nil
}

// Connect gives a person one more token. It also returns all the tokens that they then hold, the new one last. It refuses
// a person whom the policy does not let connect. With an error, the token must not be used, even if one is returned.
func (k *Registry) Connect(ctx context.Context, p approval.Person, label string) (token string, _ []Token, _ error) {
	who, err := k.people.Find(ctx, p)
	if err != nil {
		return "", nil, err
	}
	if err := k.checkMayConnect(who); err != nil {
		return "", nil, err
	}
	rewind, err := k.store.LastRewind(ctx)
	if err != nil {
		return "", nil, err
	}
	if rewind < 0 { // the store is recovering from a rewind, and the recovery would end a token that is made now
		return "", nil, work.ErrUnconfirmed
	}
	held, list, err := k.tokensOf(ctx, p)
	if err != nil {
		return "", nil, err
	}
	if len(held) >= maxPerPerson {
		return "", held, ErrTooMany
	}
	token = Make()
	kept := personalTokens.New(policy.TokenDigest(token), storedToken{
		Owner:      who.Person,
		Rewind:     rewind,
		UserGroups: append([]string{}, who.UserGroups...), // never nil, which would mark an earlier release's token
		Label:      plaintext.Clip(mask.Mask{}.Text(label), maxLabelLength),
		Issued:     time.Now().UTC(),
	})
	held = append(held, describe(kept))
	list.Data = ""
	for _, t := range held {
		list.Data += personalTokens.Key(personalTokens.IDOf(t.kept)) + " "
	}
	issued := describe(kept).auditRecord(approval.EventTokenIssued, who.Person, approval.ViaSlack)
	commit := &work.Commit{Label: work.LabelAdmin, WaitForRedisReplicas: true, Audit: []work.Audit{issued}}
	kept.Save(commit)
	list.Save(commit)
	return token, held, k.store.Commit(ctx, commit)
}

// Disconnect ends those of a person's own tokens whose ID or label is name, or all of them if name is "". It returns
// how many that is.
func (k *Registry) Disconnect(ctx context.Context, p approval.Person, name string) (int, error) {
	held, _, err := k.tokensOf(ctx, p)
	if err != nil {
		return 0, err
	}
	named := slices.DeleteFunc(held, func(t Token) bool { return name != "" && name != t.ID && name != t.Label })
	if len(named) == 0 {
		return 0, nil
	}
	owner := named[0].Owner
	return len(named), Revoke(ctx, k.store, named, owner, approval.ViaSlack)
}

// List returns everyone's personal tokens that have not ended, by owner and age. It does not ask Slack about the owners.
func List(ctx context.Context, store Store) (all []Token, _ error) {
	rewind, err := store.LastRewind(ctx)
	if err != nil {
		return nil, err
	}
	for kept, err := range personalTokens.All(ctx, store) {
		if err != nil {
			return nil, err
		}
		if kept.Data.Rewind == rewind {
			all = append(all, describe(kept))
		}
	}
	slices.SortFunc(all, func(a, b Token) int {
		return cmp.Or(strings.Compare(a.Owner.String(), b.Owner.String()), a.Issued.Compare(b.Issued))
	})
	return all, nil
}

// IsNamed reports whether a name is the token's ID, or stands for its owner: their name, their Slack ID, or the
// name of their own agent as a caller, which begins with policy.PersonalPrefix.
func (t Token) IsNamed(name string) bool {
	name = strings.TrimPrefix(strings.TrimPrefix(name, policy.PersonalPrefix), "@")
	return name != "" && slices.Contains([]string{t.ID, t.Owner.Name, t.Owner.SlackID, t.Owner.SlackName}, name)
}

// Revoke ends some tokens, and records who did, without checking whether they may. It returns once no replica accepts
// the tokens any more, or when ctx ends.
func Revoke(ctx context.Context, store Store, tokens []Token, by approval.Person, via approval.Surface) error {
	commit := &work.Commit{Label: work.LabelAdmin, WaitForRedisReplicas: true}
	for _, t := range tokens {
		t.kept.Delete(commit)
		commit.Audit = append(commit.Audit, t.auditRecord(approval.EventTokenRevoked, by, via))
	}
	if err := store.Commit(ctx, commit); err != nil {
		return err
	}
	queue.Sleep(ctx, recentFor) // until every replica's cached copy has expired
	return nil
}
