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

// issuerKeys is an oidc.KeySet that reads an issuer's keys when they are old, or lack the one that a token needs.
// If the issuer cannot be reached, the keys that it last gave stay.
type issuerKeys struct {
	issuer policy.Issuer

	mu          sync.Mutex
	keys        *oidc.StaticKeySet
	read, tried time.Time // when a reading last succeeded, and when one was last made
	failure     error     // of the last reading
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
func (k *issuerKeys) current(ctx context.Context, maxAge time.Duration) (*oidc.StaticKeySet, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.read) > maxAge && time.Since(k.tried) > keysPause {
		var keys []crypto.PublicKey
		keys, k.failure = ReadKeys(context.WithoutCancel(ctx), k.issuer)
		k.tried = time.Now()
		if k.failure == nil {
			k.keys = &oidc.StaticKeySet{PublicKeys: keys}
			k.read = k.tried
		}
	}
	return cmp.Or(k.keys, &oidc.StaticKeySet{}), k.failure
}

// issuerClient follows no redirect, which could lead to a plain http address.
var issuerClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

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
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" { // any other key is skipped
			keys = append(keys, key.Key)
		}
	}
	if keys == nil {
		return nil, errors.New("it has no public key for signatures")
	}
	return keys, nil
}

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
	var found struct {
		URL string `json:"jwks_uri"`
	}
	if err := cmp.Or(provider.Claims(&found), webaddress.CheckSecure(found.URL)); err != nil {
		return nil, fmt.Errorf("its jwks_uri %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, found.URL, nil)
	if err != nil {
		return nil, err
	}
	response, err := issuerClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s; if it wants a login, save its keys and set jwks_file", found.URL, response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, 1<<20))
}
