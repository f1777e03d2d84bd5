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

const (
	sealedPrefix = "\x02s" // format 2, and the letter that stands where the compression's would
	shortestKey  = 32
	// While a store is being converted, sealKey holds this and then what it held before.
	converting = "converting:"
)

// sealer encrypts values with AES-256-GCM, each bound to the place where it is stored.
// The zero sealer leaves them as they are.
type sealer struct{ cipher cipher.AEAD }

// newSealer returns the zero sealer for an empty key. variable names the key's source in an error.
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

func (s sealer) seal(place string, value []byte) []byte {
	if s.cipher == nil {
		return value
	}
	return s.cipher.Seal([]byte(sealedPrefix), nil, value, []byte(place))
}

// open returns the value that was sealed for place. With a key, any other value is work.ErrUnreadable, even
// one that was never sealed.
func (s sealer) open(place, stored string) (string, error) {
	if s.cipher == nil {
		return stored, nil
	}
	sealed, isSealed := strings.CutPrefix(stored, sealedPrefix)
	value, err := s.cipher.Open(nil, nil, []byte(sealed), []byte(place))
	if err != nil || !isSealed {
		return "", fmt.Errorf("%w: a value in %s lacks the seal of MASTBOT_KEY, so it was forged, moved or altered", work.ErrUnreadable, place)
	}
	return string(value), nil
}

// unpack opens and decodes a stored value, and returns the size of its JSON.
func (s sealer) unpack(place, stored string, value any) (int, error) {
	opened, err := s.open(place, stored)
	if err != nil {
		return 0, err
	}
	return unpack(opened, value)
}

// checkSeal refuses a store that does not go with the key. A store with no commits yet is sealed with the key.
func (s *Store) checkSeal(ctx context.Context) error {
	// proof is an empty value that was sealed with the store's key. format is set once anything has been committed.
	// With false, the trip does not wait for the Redis replicas.
	var proof, format *redis.StringCmd
	if err := s.trip(ctx, false, func(p redis.Pipeliner) { proof, format = p.Get(ctx, sealKey), p.Get(ctx, formatKey) }); err != nil {
		return err
	}
	switch sealed, keyed := proof.Val() != "", s.sealer.cipher != nil; {
	case strings.HasPrefix(proof.Val(), converting):
		return errors.New("the store is partly sealed; run `mastbot store seal` again, with the same keys")
	case sealed && !keyed:
		return errors.New("the store is sealed; set MASTBOT_KEY")
	case !keyed:
		return nil
	case !sealed && format.Val() != "":
		return errors.New("MASTBOT_KEY is set, but the store is not sealed; stop the bots and run `mastbot store seal`")
	case !sealed:
		if err := s.client.SetNX(ctx, sealKey, s.sealer.seal(sealKey, nil), 0).Err(); err != nil {
			return err
		}
		return s.checkSeal(ctx) // another process may have sealed it first, with another key
	}
	if _, err := s.sealer.open(sealKey, proof.Val()); err != nil {
		return errors.New("the store is sealed with another key; correct MASTBOT_KEY, or put the old one in MASTBOT_OLD_KEY and run `mastbot store seal`")
	}
	return nil
}
