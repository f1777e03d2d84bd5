package auditlog

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

const (
	keyPrefix        = "mastbot-key."
	checkpointPrefix = "mastbot-checkpoint."
)

// Signer signs exports and checkpoints. The zero Signer has no key, and signs nothing.
type Signer struct{ key ed25519.PrivateKey }

// NewSigner derives a Signer from MASTBOT_KEY, which may be "".
func NewSigner(storeKey string) Signer {
	storeKey = strings.TrimSpace(storeKey)
	if storeKey == "" {
		return Signer{}
	}
	seed, _ := hkdf.Key(sha256.New, []byte(storeKey), nil, "mastbot audit", ed25519.SeedSize) // it fails only for a long output
	return Signer{ed25519.NewKeyFromSeed(seed)}
}

// PublicKey is the text that verifies its signatures, or "".
func (s Signer) PublicKey() string {
	if s.key == nil {
		return ""
	}
	return keyPrefix + hex.EncodeToString(s.key[ed25519.SeedSize:])
}

// sign returns a signature in hex, or "".
func (s Signer) sign(message string) string {
	if s.key == nil {
		return ""
	}
	return hex.EncodeToString(ed25519.Sign(s.key, []byte(message)))
}

// PublicKey verifies a Signer's signatures.
type PublicKey ed25519.PublicKey

// pasted is a text without what copying it may have added.
func pasted(text string) string { return strings.Trim(text, "\ufeff` \t\r\n") }

// ParsePublicKey reads what [Signer.PublicKey] gives.
func ParsePublicKey(text string) (PublicKey, error) {
	digits, hasPrefix := strings.CutPrefix(pasted(text), keyPrefix)
	key, err := hex.DecodeString(digits)
	if !hasPrefix || err != nil || len(key) != ed25519.PublicKeySize {
		return nil, fmt.Errorf("that is not a public key; `mastbot audit key` prints one, which begins with %q", keyPrefix)
	}
	return key, nil
}

func (k PublicKey) signed(message, signature string) bool {
	raw, err := hex.DecodeString(signature)
	return err == nil && ed25519.Verify(ed25519.PublicKey(k), []byte(message), raw)
}

// Checkpoint is the log's chain as it stood after one record. It pins that record and all before it.
type Checkpoint struct {
	Seq       int64
	hash      hash
	signature string // "" on a store with no key
}

func (c Checkpoint) message() string { return fmt.Sprintf("%s%d.%x", checkpointPrefix, c.Seq, c.hash) }

// String gives the checkpoint as one word.
func (c Checkpoint) String() string { return strings.TrimSuffix(c.message()+"."+c.signature, ".") }

// ParseCheckpoint reads what [Checkpoint.String] gives.
func ParseCheckpoint(text string) (*Checkpoint, error) {
	rest, hasPrefix := strings.CutPrefix(pasted(text), checkpointPrefix)
	number, rest, _ := strings.Cut(rest, ".")
	digits, signature, _ := strings.Cut(rest, ".")
	seq, seqErr := strconv.ParseInt(number, 10, 64)
	raw, hashErr := hex.DecodeString(digits)
	if !hasPrefix || seqErr != nil || seq < 1 || hashErr != nil || len(raw) != sha256.Size {
		return nil, fmt.Errorf("that is not a checkpoint; copy the one word that begins with %q", checkpointPrefix)
	}
	return &Checkpoint{seq, hash(raw), signature}, nil
}
