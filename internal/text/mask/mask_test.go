package mask

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/schema"
)

func TestSecretsAreFoundAndThenMaskedEverywhere(t *testing.T) {
	const secret = "Zq8-made-up-Xw4"
	encoded := base64.StdEncoding.EncodeToString([]byte(secret))
	declared := schema.Parse([]byte(`{"properties": {"pin": {"writeOnly": true}, "db": {"properties": {"login": {"format": "password"}}}}}`))
	for _, text := range []string{
		`{"password": "S"}`, `{"a": [{"b": {"clientSecret": "S"}}]}`, `{"X-API-Key": "S"}`, `{"credentials": {"user": "S"}}`, `{"tokens": ["S"]}`,
		`{"connection_string": "S"}`, `{"pin": "S"}`, `{"db": {"login": "S"}}`,
		`{"env": [{"name": "DB_PASSWORD", "value": "S"}]}`,
		`{"url": "https://me:S@host/"}`, `{"url": "https://host/?a=1&access_token=S&b=2"}`,
		`{"cmd": "mysql --password=S db"}`, `{"cmd": "mysql --password S db"}`, `{"argv": ["login", "--token", "S"]}`,
		`{"cmd": "curl -H 'Authorization: Bearer S' x"}`, `{"dotenv": "A=1\nAPI_KEY=\"S\"\n"}`,
		`{"body": "{\"auth\": {\"token\": \"S\"}}"}`, `{"body": "env:\n- name: API_TOKEN\n  value: S\n"}`,
		`{"manifest": "kind: ConfigMap\n---\nkind: secret\nstringData:\n  any: |\n    first line\n    S\n"}`,
		`{"cmd": "kubectl apply -f - <<EOF\nkind: Secret\nstringData:\n  dsn: S\nEOF"}`, `{"text": "stringData:\n  dsn: S\nkind: Secret\nkind: [broken"}`,
		`{"kind": "Secret", "patch": "{\"stringData\": {\"dsn\": \"S\"}}"}`, `{"key": "DB_PASSWORD", "value": "S"}`, `{"DB_PASS": "S"}`, `{"secrets": {"db": "S"}}`,
		`{"manifest": "kind: Secret\ndata: {any: ` + encoded + `}"}`,
		`{"metadata": {"annotations": {"last-applied": "{\"kind\":\"Secret\",\"data\":{\"any\":\"` + encoded + `\"}}"}}}`,
	} {
		args := parse(strings.NewReplacer(`"S`, `"`+secret, "S@", secret+"@", "=S", "="+secret, " S ", " "+secret+" ", " S'", " "+secret+"'", ` S\n`, " "+secret+`\n`).Replace(
			strings.ReplaceAll(text, `"Secret`, `"secret`)))
		mask := Mask{Keys: []string{"connection_string"}}.LearnArgs(args, declared)
		if shown := jsonval.Compact(mask.Args(args)) + mask.Text("echo "+secret+" "+encoded); strings.Contains(shown, secret) || strings.Contains(shown, encoded) || !strings.Contains(shown, "•••• (15 bytes)") {
			t.Errorf("%s shows as %s", text, shown)
		}
	}
}

func TestABlankLineDoesNotEndASecretOfSeveralLines(t *testing.T) {
	for _, blank := range []string{"", " ", "     ", "\r", "  \r"} {
		got := Mask{}.Text("password: |\n  Zq8madeUp\n" + blank + "\n  Xw4r7Tmore\nport: 80\n")
		if strings.Contains(got, "Zq8") || strings.Contains(got, "Xw4") || !strings.Contains(got, "port: 80") {
			t.Errorf("with the line %q, it shows as %q", blank, got)
		}
	}
}

func TestTokensAreKnownByShape(t *testing.T) {
	tail := strings.Repeat("A1", 20)
	for _, token := range []string{"xoxb-" + tail, "ghp_" + tail, "hf_" + tail, "npm_" + tail, "hvs." + tail, "AIza" + tail, "eyJ" + tail + "." + tail + "." + tail,
		"-----BEGIN RSA PRIVATE" + " KEY-----\n" + tail + "\n-----END RSA PRIVATE KEY-----"} {
		if got := (Mask{}).Text("use " + token + " now"); got != "use "+Masked(token)+" now" {
			t.Errorf("%q", got)
		}
	}
}

func TestALongSecretIsMaskedWhole(t *testing.T) {
	var long string
	for i := range 100 {
		long += strconv.Itoa(i) + "é"
	}
	for _, secret := range []string{long, long[:63] + "`" + long, long + "\xff" + long, long + "_" + long} {
		mask := Mask{}.WithSecrets(Mask{}.WithSecrets(secret).Values...)
		if got := mask.Markdown("<" + strings.ReplaceAll(secret, "_", `\_`) + ">"); got != "<"+Masked(secret)+">" {
			t.Error(got)
		}
	}
	if got := (Mask{}).WithSecrets("first-line\nsecond_line").Markdown("first-line\nsecond\\_line"); got != "•••• (22 bytes)" {
		t.Error(got)
	}
}

func TestASecretThatRepeatsItselfIsSearchedInLinearSpace(t *testing.T) {
	args := jsonval.Object{"password": strings.Repeat("a1", 2000), "text": strings.Repeat("a1", 4000)}
	mask := Mask{}.Learn(args)
	if allocations := testing.AllocsPerRun(1, func() { mask.OnlyValuesIn(args).Args(args) }); allocations > 500 {
		t.Fatal(allocations)
	}
}

func TestYAMLAliasesAreFollowedUntilTheyBlowItUp(t *testing.T) {
	repeated := func(n int) string {
		return "a: &a " + strings.Repeat("x", n) + "\nb: [" + strings.Repeat("*a,", n) + "]\nc: &c made-up-9X7\nsecrets: {db: *c}"
	}
	if _, err := jsonval.ParseYAML(repeated(5000)); err == nil || !strings.Contains(err.Error(), "aliases") {
		t.Error(err)
	}
	if text := repeated(500); strings.Contains(Mask{}.Learn(text).Text(text), "made-up") {
		t.Error("the secret shows")
	}
}

func FuzzMask(f *testing.F) {
	for _, text := range []string{"", "password: ", "a: &x [*x]\ntoken: y", "://a:b@", `{"secret":"\"`, "••••", "-----BEGIN PRIVATE KEY-----"} {
		f.Add(text, "suffix")
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "Zq8-made-up-Xw4"
		args := jsonval.Object{"password": secret, "text": before + secret + after, before: after}
		if before == "password" {
			return
		}
		mask, last := Mask{}.Learn(args), 0
		for _, span := range mask.Spans(before + after) {
			if span.Start < last || span.End <= span.Start || span.End > len(before+after) {
				t.Fatalf("the span %v follows %d", span, last)
			}
			last = span.End
		}
		if shown := jsonval.Compact(mask.Args(args)); strings.Contains(shown, secret) {
			t.Fatal(shown)
		}
	})
}

func TestDiff(t *testing.T) {
	long := strings.Repeat("x", 200)
	for _, c := range []struct {
		from, to string
		partial  bool
		want     string
	}{
		{`3`, `9`, true, "v 3 → 9"},
		{`{"": 1}`, `{"": 2}`, true, `v."" 1 → 2`},
		{`7`, `"7"`, true, `v 7 → "7"`},
		{`"a\nb\nc\n"`, `"a\nB\nc\n"`, true, "v line 2:|- b|+ B"},
		{`"a\r\nb\r\n"`, `"a\r\nb\n"`, true, "v line 2:|- b\r|+ b"},
		{`{"a": {"b": [1, 2], "c": 1}}`, `{"a": {"b": [1]}, "d": null}`, false, "v.a.b[1] 2 → (not set)|v.a.c 1 → (not set)|v.d (not set) → null"},
		{`{"a": 1, "status": {"x": 1}}`, `{"a": 2}`, true, "v.a 1 → 2|(not in the call: v.status)"},
		{`{"passwd": "abc"}`, `{"passwd": "xyz"}`, true, "v.passwd •••• (3 bytes) → •••• (3 bytes)"},
		{`"` + long + `1"`, `"` + long + `2"`, true, "v …" + long[:30] + "1 → …" + long[:30] + "2"},
	} {
		pair := parse(`{"from": ` + c.from + `, "to": ` + c.to + `}`)
		if got := strings.Join(Mask{}.Diff("v", pair["from"], pair["to"], c.partial), "|"); got != c.want {
			t.Errorf("%s to %s: %q", c.from, c.to, got)
		}
	}
}

func parse(text string) (args jsonval.Object) {
	if err := json.Unmarshal([]byte(text), &args); err != nil {
		panic(err)
	}
	return args
}

func TestALongTextIsMaskedByWhatEachMaskKnows(t *testing.T) {
	text := strings.Repeat("# a comment\n", 1000) + "password=made-up-1Aa\nticket=made-up-2Bb\nnote=made-up-3Cc\n"
	for range 2 { // the second time, its scans are recalled
		for _, c := range []struct {
			mask  Mask
			shown string
		}{
			{Mask{}.WithSecrets("made-up-3Cc"), "2Bb"},
			{Mask{}, "2Bb 3Cc"},
			{Mask{Keys: []string{"ticket"}}, "3Cc"},
		} {
			masked := c.mask.Text(text)
			shown := slices.DeleteFunc([]string{"1Aa", "2Bb", "3Cc"}, func(end string) bool { return !strings.Contains(masked, end) })
			if got := strings.Join(shown, " "); got != c.shown {
				t.Errorf("%+v shows %q", c.mask, got)
			}
		}
	}
}
