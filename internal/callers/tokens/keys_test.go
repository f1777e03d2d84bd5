package tokens

import (
	"crypto/ed25519"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/policy"
)

func TestKeysStayOnlyWhileTheirIssuerGivesNoKeySet(t *testing.T) {
	public, _, _ := ed25519.GenerateKey(nil)
	first := jsonval.Compact(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: public}}})
	for later, want := range map[string]int{
		`{"keys":[]}`:                0,
		`{"keys":[{"kty":"other"}]}`: 0,
		`{"error":"busy"}`:           1,
		``:                           1,
	} {
		synctest.Test(t, func(t *testing.T) {
			k := &issuerKeys{issuer: policy.Issuer{JWKSFile: filepath.Join(t.TempDir(), "keys")}}
			trustedAfter := func(text string) int {
				if err := os.WriteFile(k.issuer.JWKSFile, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
				time.Sleep(keysLife + time.Second)
				keys, _ := k.current(t.Context(), keysLife)
				return len(keys.PublicKeys)
			}
			if before, after := trustedAfter(first), trustedAfter(later); before != 1 || after != want {
				t.Errorf("%d keys were trusted, and %d after %q", before, after, later)
			}
		})
	}
}
