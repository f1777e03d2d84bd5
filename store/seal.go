package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// A seal both encrypts and authenticates a stored value. So someone who can only write to Redis cannot forge a value,
// or move one to another Redis key.

const (
	// sealedPrefix begins a sealed value. It is a format number and a letter, like the header in codec.go.
	sealedPrefix = "\x02s"
	shortestKey  = 32 // the fewest characters in MASTBOT_KEY
	// While [Seal] converts a store, sealProofKey holds convertingPrefix and then what it held before.
	convertingPrefix = "converting:"
)

// sealer encrypts values with AES-256-GCM. Each is bound to a location, which is usually its Redis key, and opens
// only for that location. The zero sealer leaves values as they are.
type sealer struct{ cipher cipher.AEAD }

// newSealer returns the zero sealer for an empty key. variable is the environment variable that errors name.
func newSealer(variable, key string) (sealer, error) {
	key = strings.TrimSpace(key)
	if key == "" {
		return sealer{}, nil
	}
	if len(key) < shortestKey {
		return sealer{}, fmt.Errorf("%s needs at least %d characters; make one with `openssl rand -hex 32`", variable, shortestKey)
	}
	derived, err := hkdf.Key(sha256.New, []byte(key), nil, "mastbot store", 32)
	if err != nil {
		return sealer{}, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return sealer{}, err
	}
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	return sealer{gcm}, err
}

func (s sealer) seal(location string, value []byte) []byte {
	if s.cipher == nil {
		return value
	}
	return s.cipher.Seal([]byte(sealedPrefix), nil, value, []byte(location))
}

// proof returns a value for sealProofKey, which only this sealer's key opens. It is empty if there is no key.
func (s sealer) proof() []byte { return s.seal(sealProofKey, nil) }

// open returns the value that was sealed for location. With a key, any other value is work.ErrUnreadable, even
// one that was never sealed.
func (s sealer) open(location, stored string) (string, error) {
	if s.cipher == nil {
		return stored, nil
	}
	sealed, isSealed := strings.CutPrefix(stored, sealedPrefix)
	value, err := s.cipher.Open(nil, nil, []byte(sealed), []byte(location))
	if err != nil || !isSealed {
		return "", fmt.Errorf("%w: a value in %s lacks the seal of MASTBOT_KEY, so it was forged, moved or altered", work.ErrUnreadable, location)
	}
	return string(value), nil
}

// unpack opens a stored value, decompresses it if need be, and decodes its JSON into value. It returns that JSON's size.
func (s sealer) unpack(location, stored string, value any) (jsonSize int, _ error) {
	opened, err := s.open(location, stored)
	if err != nil {
		return 0, err
	}
	return unpack(opened, value)
}

// checkSeal returns an error unless the store is sealed with this Store's key, or neither has a key. If there is a
// key and nothing has been committed yet, it marks the store as sealed with that key.
func (s *Store) checkSeal(ctx context.Context) error {
	var proof, format *redis.StringCmd
	err := s.roundTrip(ctx, noWait, func(p redis.Pipeliner) {
		proof = p.Get(ctx, sealProofKey) // an empty value that was sealed with the store's key
		format = p.Get(ctx, formatKey)   // absent until the first commit; a missing Redis key is no error here
	})
	if err != nil {
		return err
	}
	isSealed := proof.Val() != ""
	hasKey := s.sealer.cipher != nil
	hasCommits := format.Val() != ""
	switch {
	case strings.HasPrefix(proof.Val(), convertingPrefix):
		return errors.New("the store is partly sealed; run `mastbot store seal` again, with the same keys")
	case isSealed && !hasKey:
		return errors.New("the store is sealed; set MASTBOT_KEY")
	case !hasKey:
		return nil
	case !isSealed && hasCommits:
		return errors.New("MASTBOT_KEY is set, but the store is not sealed; stop the bots and run `mastbot store seal`")
	case !isSealed:
		if err := s.client.SetNX(ctx, sealProofKey, s.sealer.proof(), 0).Err(); err != nil {
			return err
		}
		return s.checkSeal(ctx) // another process may have sealed it first, with another key
	}
	if _, err := s.sealer.open(sealProofKey, proof.Val()); err != nil {
		return errors.New("the store is sealed with another key; correct MASTBOT_KEY, or put the old one in MASTBOT_OLD_KEY and run `mastbot store seal`")
	}
	return nil
}
