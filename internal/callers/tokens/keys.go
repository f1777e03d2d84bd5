package tokens

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/mastbot/mastbot/internal/text/webaddress"
	"github.com/mastbot/mastbot/policy"
)

// This file fetches and caches the public keys of the issuers of JWTs, and checks a JWT's signature against them.

const (
	// keysLife is how long an issuer's keys are trusted before they are read again, so that a withdrawn key stops working.
	keysLife = 10 * time.Minute
	// keysPause is the least time between two readings of an issuer's keys, so that forged tokens cannot flood the issuer.
	keysPause = 2 * time.Second
	// keysTimeout bounds one reading from an issuer, and maxKeysBytes the JWK set that it gives.
	keysTimeout  = 3 * time.Second
	maxKeysBytes = 1 << 20
)

// issuerKeys is an oidc.KeySet that caches one issuer's keys. It reads them again when they are old, or when none of them
// signed a token. If a reading fails, the earlier keys stay.
type issuerKeys struct {
	issuer policy.Issuer

	mu      sync.Mutex
	keys    *oidc.StaticKeySet // nil until a reading has succeeded
	readAt  time.Time          // when a reading last succeeded
	triedAt time.Time
	failure error // of the last reading
}

// VerifySignature implements oidc.KeySet.
func (k *issuerKeys) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	var failure error
	// If the kept keys fail, the second round reads them again, since the issuer may have a new one.
	for _, maxAge := range []time.Duration{keysLife, keysPause} {
		var keys *oidc.StaticKeySet
		keys, failure = k.current(ctx, maxAge)
		if payload, err := keys.VerifySignature(ctx, token); err == nil {
			return payload, nil
		}
	}
	if failure != nil {
		return nil, errors.New("its issuer's keys cannot be read just now")
	}
	return nil, errors.New("none of its issuer's keys signed it")
}

// current returns the keys, which are read again if they are older than maxAge. The error is that of the last reading.
// The set is never nil, and may be used even with an error.
func (k *issuerKeys) current(ctx context.Context, maxAge time.Duration) (*oidc.StaticKeySet, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.readAt) > maxAge && time.Since(k.triedAt) > keysPause {
		var keys []crypto.PublicKey
		// The result is kept for other requests too, so this one's hanging up must not make the reading fail.
		keys, k.failure = ReadKeys(context.WithoutCancel(ctx), k.issuer)
		k.triedAt = time.Now()
		if errors.Is(k.failure, errNoKeys) { // the reading worked, and the issuer has withdrawn every key
			k.failure = nil
		}
		if k.failure == nil {
			k.keys = &oidc.StaticKeySet{PublicKeys: keys}
			k.readAt = k.triedAt
		}
	}
	return cmp.Or(k.keys, &oidc.StaticKeySet{}), k.failure
}

// issuerClient follows no redirect, which could lead to a plain http address.
var issuerClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// errNoKeys is the error for a JWK set in which no key can be used.
var errNoKeys = errors.New("it has no public key for signatures")

// ReadKeys reads an issuer's public keys, from its file or from the issuer.
func ReadKeys(ctx context.Context, issuer policy.Issuer) (keys []crypto.PublicKey, _ error) {
	text, err := keysText(ctx, issuer)
	if err != nil {
		return nil, err
	}
	var set struct{ Keys []json.RawMessage }
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &set); err != nil {
		return nil, fmt.Errorf("its keys are not a JWK set: %w", err)
	}
	if set.Keys == nil {
		return nil, errors.New(`its keys are not a JWK set: there is no list named "keys"`)
	}
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		err := key.UnmarshalJSON(raw)
		// A key is skipped if it cannot be read, is private, or is meant for encryption.
		if err == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key.Key)
		}
	}
	if keys == nil {
		return nil, errNoKeys
	}
	return keys, nil
}

// keysText returns an issuer's JWK set as JSON. Unless that is in a file, it fetches the issuer's OpenID discovery
// document, and then the address that the document gives as jwks_uri.
func keysText(ctx context.Context, issuer policy.Issuer) ([]byte, error) {
	if issuer.JWKSFile != "" {
		return os.ReadFile(issuer.JWKSFile)
	}
	ctx, cancel := context.WithTimeout(ctx, keysTimeout)
	defer cancel()
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, issuerClient), issuer.URL)
	if err != nil {
		return nil, err
	}
	var discovery struct {
		URL string `json:"jwks_uri"`
	}
	if err := provider.Claims(&discovery); err != nil { // decodes the discovery document
		return nil, fmt.Errorf("its jwks_uri %w", err)
	}
	if err := webaddress.CheckSecure(discovery.URL); err != nil {
		return nil, fmt.Errorf("its jwks_uri %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, discovery.URL, nil)
	if err != nil {
		return nil, err
	}
	response, err := issuerClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s; if it wants a login, save its keys and set jwks_file", discovery.URL, response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxKeysBytes))
}
