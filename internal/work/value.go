package work

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file lets other packages keep small typed values in the store. They read a value through its Kind, change
// its Data, and add it to a Commit:
//
//	value, err := kind.Read(ctx, store, id)
//	value.Data = ...
//	value.Save(commit) // nothing is written until the commit is sent

// Kind is one kind of small stored value, such as a token or the freeze. Each package declares the kinds that it owns.
// A value is stored as JSON, except that a string is stored as it is.
type Kind[T any] struct {
	// Prefix begins the key of each value. It is part of the store's format.
	Prefix string
	// Life is how long a value is kept after it was last saved.
	Life time.Duration
}

// Values of Kind.Life that several kinds share.
const (
	// Forever keeps a value until it is deleted.
	Forever = 100 * 365 * 24 * time.Hour
	// IdempotencyKeyLife is for a value that keeps something from happening twice, such as an idempotency key.
	IdempotencyKeyLife = 30 * 24 * time.Hour
)

// Flag is the data of a value that says something just by existing.
type Flag struct{}

// Freeze has one value, with the ID "". It exists while all approvals are frozen, and says who froze them and why.
var Freeze = Kind[string]{Prefix: "freeze", Life: Forever}

// NarrowFreezes has one value, with the ID "". It maps each frozen scope, such as "server:db", to who froze it and
// why. Its Index lists those scopes, so that Redis can refuse a commit which names one of them in Commit.RequireUnfrozen.
var NarrowFreezes = Kind[map[string]string]{Prefix: "freezes", Life: Forever}

// Value is one value of a Kind, as it was read. A commit that saves or deletes it fails if it has changed since.
type Value[T any] struct {
	// Data is zero if the value does not exist.
	Data T
	// Index holds lines that are saved beside Data. Unlike Data they are never encrypted, so the commit script in
	// Redis can search them. Index is not read back, so set it before each Save.
	Index []string

	key     string
	version string // as it was read; "" if the value did not exist
	life    time.Duration
}

// RawValue is a Value as the store sees it.
type RawValue struct {
	Key     string
	Version string // "" if it does not exist
	Bytes   []byte
	Index   []string
	Life    time.Duration // zero deletes it
}

// ValueReader reads values. A *store.Store is one.
type ValueReader interface {
	RawValue(ctx context.Context, key string) (RawValue, error)
	// RawValuesAt reads several values in one round trip.
	RawValuesAt(ctx context.Context, keys ...string) ([]RawValue, error)
}

// ValueLister lists values. A *store.Store is one.
type ValueLister interface {
	RawValues(ctx context.Context, prefix string) iter.Seq2[RawValue, error]
}

// All yields every value of the kind, in no order. It looks through the whole store, so it is for rare work.
func (k Kind[T]) All(ctx context.Context, from ValueLister) iter.Seq2[*Value[T], error] {
	return func(yield func(*Value[T], error) bool) {
		for raw, err := range from.RawValues(ctx, k.Prefix) {
			var value *Value[T]
			if err == nil {
				value, err = k.Decode(raw)
			}
			if !yield(value, err) {
				return
			}
		}
	}
}

// IDOf is the ID of one of the kind's values.
func (k Kind[T]) IDOf(v *Value[T]) string { return strings.TrimPrefix(v.key, k.Prefix) }

// Key is the key of the value with an ID.
func (k Kind[T]) Key(id string) string { return k.Prefix + id }

// New returns a value that is taken not to exist yet. A commit that saves it fails with ErrStale if the ID is in use.
func (k Kind[T]) New(id string, data T) *Value[T] {
	return &Value[T]{Data: data, key: k.Key(id), life: k.Life}
}

// Read reads the value with an ID. One that does not exist is no error: see [Value.Exists]. One that cannot be
// decoded gives ErrUnreadable.
func (k Kind[T]) Read(ctx context.Context, from ValueReader, id string) (*Value[T], error) {
	raw, err := from.RawValue(ctx, k.Key(id))
	if err != nil {
		return nil, err
	}
	return k.Decode(raw)
}

// Decode is Read for a value that has been fetched already.
func (k Kind[T]) Decode(raw RawValue) (*Value[T], error) {
	v := &Value[T]{key: raw.Key, version: raw.Version, life: k.Life}
	if text, isString := any(&v.Data).(*string); isString {
		*text = string(raw.Bytes)
	} else if len(raw.Bytes) > 0 {
		if err := json.Unmarshal(raw.Bytes, &v.Data); err != nil {
			return nil, fmt.Errorf("%w: %s: %w", ErrUnreadable, raw.Key, err)
		}
	}
	return v, nil
}

// Exists reports whether the value was in the store when it was read.
func (v *Value[T]) Exists() bool { return v.version != "" }

// Save adds the value to a commit. Data is encoded now, so later changes to it are not stored.
func (v *Value[T]) Save(c *Commit) {
	encoded := []byte(jsonval.StringOrJSON(v.Data))
	c.Values = append(c.Values, RawValue{Key: v.key, Version: v.version, Bytes: encoded, Index: v.Index, Life: v.life})
}

// Delete adds the value's removal to a commit. A RawValue with no Life stands for that.
func (v *Value[T]) Delete(c *Commit) {
	c.Values = append(c.Values, RawValue{Key: v.key, Version: v.version})
}
