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

// This file holds the Ed25519 key that signs exports and checkpoints, and the two texts that an auditor copies in order
// to verify an export. HASH, KEY and SIGNATURE are in hex, and SEQ is a record's number. KEY is the public key, and HASH
// is the hash of the audit chain up to that record:
//
//	mastbot-key.KEY
//	mastbot-checkpoint.SEQ.HASH.SIGNATURE
//
// A store that has no key makes checkpoints without ".SIGNATURE".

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

// PublicKey is the text that verifies its signatures, or "" if it has no key.
func (s Signer) PublicKey() string {
	if s.key == nil {
		return ""
	}
	public := s.key[ed25519.SeedSize:] // a private key is its seed followed by the public key
	return keyPrefix + hex.EncodeToString(public)
}

// sign returns a signature in hex, or "" if the Signer has no key.
func (s Signer) sign(message string) string {
	if s.key == nil {
		return ""
	}
	return hex.EncodeToString(ed25519.Sign(s.key, []byte(message)))
}

// PublicKey verifies a Signer's signatures.
type PublicKey ed25519.PublicKey

// trimPasted takes off what copying a text may have added: white space, Slack's backticks and a byte order mark.
func trimPasted(text string) string { return strings.Trim(text, "\ufeff` \t\r\n") }

// ParsePublicKey reads what [Signer.PublicKey] gives.
func ParsePublicKey(text string) (PublicKey, error) {
	digits, hasPrefix := strings.CutPrefix(trimPasted(text), keyPrefix)
	key, err := hex.DecodeString(digits)
	if !hasPrefix || err != nil || len(key) != ed25519.PublicKeySize {
		return nil, fmt.Errorf("that is not a public key; `mastbot audit key` prints one, which begins with %q", keyPrefix)
	}
	return key, nil
}

// verifies reports whether signature, which is in hex, is this key's signature of message.
func (k PublicKey) verifies(message, signature string) bool {
	raw, err := hex.DecodeString(signature)
	return err == nil && ed25519.Verify(ed25519.PublicKey(k), []byte(message), raw)
}

// Checkpoint is the log's chain as it stood after one record. It pins that record and all before it.
type Checkpoint struct {
	Seq       int64
	hash      hash
	signature string // "" on a store with no key
}

// message is the part of the checkpoint's text that is signed.
func (c Checkpoint) message() string { return fmt.Sprintf("%s%d.%x", checkpointPrefix, c.Seq, c.hash) }

// String gives the checkpoint as one word.
func (c Checkpoint) String() string { return strings.TrimSuffix(c.message()+"."+c.signature, ".") }

// ParseCheckpoint reads what [Checkpoint.String] gives.
func ParseCheckpoint(text string) (*Checkpoint, error) {
	rest, hasPrefix := strings.CutPrefix(trimPasted(text), checkpointPrefix)
	number, rest, _ := strings.Cut(rest, ".")
	digits, signature, _ := strings.Cut(rest, ".")
	seq, seqErr := strconv.ParseInt(number, 10, 64)
	raw, hashErr := hex.DecodeString(digits)
	if !hasPrefix || seqErr != nil || seq < 1 || hashErr != nil || len(raw) != sha256.Size {
		return nil, fmt.Errorf("that is not a checkpoint; copy the one word that begins with %q", checkpointPrefix)
	}
	return &Checkpoint{seq, hash(raw), signature}, nil
}
