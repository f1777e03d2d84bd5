package mask

import (
	"crypto/sha512"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestAKeysEndingDoesNotUnmaskIt(t *testing.T) {
	for text, hides := range map[string]bool{
		"DB_PASSWORD_READONLY=hunter22": true, "db_password_eu_replica: hunter22": true, "DB_PASS_RO=hunter22": true,
		"GITHUB_TOKEN_CI=Zq8madeUpXw4r7T": true, "STRIPE_API_KEY_EU=Zq8madeUpXw4r7T": true, "clientSecretLegacy: Zq8madeUpXw4r7T": true,
		"DB_PASSWORD_AUTH_SERVICE=Tr0ub4dor9xQ": true, "API_KEY_BILLING_SERVICE=Tr0ub4dor9xQ": true, "DB_PASSWORD_HOST_B=Tr0ub4dor9xQ": true,
		"DB_PASSWORD_SOURCE=Tr0ub4dor9xQ": true, "DB_PASSWORD_SOURCE=vault": false, "DB_PASSWORD_HOST=db-1.internal": false,
		"DB_PASSWORD_FILE=/run/db": false, "password_policy: strict": false, "PASSWORD_MIN_LENGTH=1024": false, "pass_rate: high": false,
		"API_KEY_HEADER=X-Api-Key1": false, "password_utils.py: line 3": false, "SORT_KEY_EU=Zq8madeUpXw4r7T": false,
	} {
		if masked := (Mask{}).Text(text); (masked != text) != hides {
			t.Errorf("%q is shown as %q", text, masked)
		}
	}
}

func TestAKnownSecretIsFoundBehindEscapes(t *testing.T) {
	known := Mask{}.WithSecrets("Zq8&made/Up😀Xw4r7T")
	for _, written := range []string{`Zq8\u0026made\/Up😀Xw4r7T`, `\u005aq8&made/Up\ud83d\ude00Xw4r7\u0054`, `Zq8\\u0026made\\/Up😀Xw4r7T`} {
		got := string(known.HideKnownValuesInJSON([]byte(`{"a": "\u003c ` + written + ` after"}`)))
		if !strings.HasPrefix(got, `{"a":"< `+Mark) || !strings.HasSuffix(got, ` bytes) after"}`) {
			t.Errorf("%s is scrubbed to %s", written, got)
		}
	}
}

func TestPrettyPlacesEachSecret(t *testing.T) {
	value, _, _ := jsonval.Decode([]byte(`{"a": [1, {}, [], "x\n\"y\" password=Zq8madeUp z"], "pin": 90210417, "e": null}`))
	text, spans := Mask{}.Find(value).Pretty(value)
	var secrets []string
	for _, span := range spans {
		secrets = append(secrets, text[span.Start:span.End])
	}
	if text != jsonval.Pretty(value) || !slices.Equal(secrets, []string{"Zq8madeUp", "90210417"}) {
		t.Errorf("it hides %q in %s", secrets, text)
	}
}

func TestAKnownSecretOfAnyLengthIsMaskedWhole(t *testing.T) {
	digits := fmt.Sprintf("%x%x", sha512.Sum512([]byte("a")), sha512.Sum512([]byte("b")))
	for length := 16; length <= len(digits); length++ {
		secret := digits[:length]
		if got, want := (Mask{}).WithSecrets(secret).Text("use "+secret+" now"), fmt.Sprintf("use •••• (%d bytes) now", length); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAShortSecretIsFoundWhereALongerOneIsNoWholeWord(t *testing.T) {
	known := Mask{}.WithSecrets("x7Qz", "x7Qz-e")
	for text, want := range map[string]string{
		"x7Qz-e":  "•••• (6 bytes)",
		"x7Qz-ef": "•••• (4 bytes)-ef",
		"x7Qzy":   "x7Qzy",
	} {
		if got := known.Text(text); got != want {
			t.Errorf("%q is shown as %q", text, got)
		}
	}
}
