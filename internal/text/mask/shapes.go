package mask

import (
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file finds the secrets that need no name such as "password" before them, because their form gives them away:
// vendors' tokens, private keys, password hashes, and passwords in URLs. A scan calls findShapes once, on its whole text.

// tokenShapes are credentials that can be told by their form alone. In each, the last group is the
// secret, or else the whole match. Each starts with a literal, which keeps the search fast.
var tokenShapes = compileAll(
	`xox[abeprs][-.][A-Za-z0-9.-]{10,}[A-Za-z0-9]`, `xapp-[A-Za-z0-9-]{10,}`, // Slack
	`gh[oprsu]_[A-Za-z0-9]{20,}`, `github_pat_\w{20,}`, // GitHub
	`gl(?:pat|rt|dt|ptt|cbt|oas)-[\w-]{16,}`, `gl(?:sa|c)_[\w+/=]{24,}`, // GitLab, Grafana
	`AIza[\w-]{30,}`, `ya29\.[\w-]{20,}`, `GOCSPX-[\w-]{20,}`, // Google
	`sk_(?:live|test)_[A-Za-z0-9]{16,}`, `rk_(?:live|test)_[A-Za-z0-9]{16,}`, `whsec_[A-Za-z0-9]{20,}`, // Stripe
	`sk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{32,})`, // OpenAI, Anthropic and the like
	`hf_[A-Za-z0-9]{24,}`, `gsk_[A-Za-z0-9]{32,}`, `xai-[A-Za-z0-9]{32,}`, // other providers of models
	`SG\.[\w-]{16,}\.[\w-]{16,}`, `key-[0-9a-f]{32}\b`, `xkeysib-[\w-]{40,}`, // mail
	`npm_[A-Za-z0-9]{30,}`, `pypi-[\w-]{32,}`, `rubygems_[0-9a-f]{40,}`, `dckr_(?:pat|oat)_[\w-]{20,}`, `AKCp[A-Za-z0-9]{40,}`, // registries
	`hv[sbr]\.[\w-]{20,}`, `AGE-SECRET-KEY-1[A-Z0-9]{40,}`, `dp\.(?:pt|st|sa|ct)\.[\w.-]{30,}`, `ops_eyJ[\w+/=-]{40,}`, // secret stores
	`do[opr]_v1_[A-Za-z0-9]{32,}`, `dapi[0-9a-f]{32}`, `tskey-[\w-]{20,}`, // clouds
	`pul-[0-9a-f]{40}`, `sbp_[A-Za-z0-9]{32,}`, `pscale_[a-z]+_[\w.=-]{30,}`, // more clouds
	`shp(?:at|ss|ca|pa)_[A-Za-z0-9]{24,}`, `sq0(?:atp|csp)-[\w-]{20,}`, // shops
	`ATATT[\w=-]{30,}`, `lin_api_[A-Za-z0-9]{30,}`, `ntn_[A-Za-z0-9]{36,}`, `figd_[\w-]{30,}`, `PMAK-[\w-]{40,}`, // work tools
	`sntry[su]_[\w+/=]{32,}`, `NRAK-[A-Z0-9]{20,}`, `dt0c01\.[A-Z0-9.]{40,}`, // monitoring
	`squ_[0-9a-f]{40}`, `sq[ap]_[0-9a-f]{40}`, `sha256~[\w-]{40,}`, // SonarQube, OpenShift
	`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`, // a JWT
	`Bearer +([\w.~+/=-]{16,})`,
	`hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,})`,
	`/api/webhooks/\d+/([\w-]{30,})`, `/IncomingWebhook/([\w/-]{30,})`, `api\.telegram\.org/bot\d+:([\w-]{30,})`,
	`jdbc:oracle:thin:\w+/([^\s@"']+)@`,
)

// infixShapes are credentials whose literal is in their middle: Terraform Cloud's, Microsoft Entra's and Telegram's.
// Each key is that literal. The slow pattern is tried only on a text that has it.
var infixShapes = map[string]lazy.Pattern{
	".atlasv1.": lazy.Regexp(`\b\w{10,20}\.atlasv1\.[\w-]{40,}`),
	"8Q~":       lazy.Regexp(`\b\w[\w.~-]{2,4}8Q~[\w.~-]{30,40}`),
	":AA":       lazy.Regexp(`\b\d{8,10}:(AA[\w-]{33})\b`),
}

// pemGap fits the white space between the lines of a key, also where a line break is written as \n.
const pemGap = `(?:\s|\\[rn])*`

var (
	// pem fits a private key in PEM form, even if its end is cut off.
	pem = lazy.Regexp(`-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----` +
		`(?:` + pemGap + `(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): [\w,-]+))*` +
		`(?:(?:` + pemGap + `[A-Za-z0-9+/=]*){2}` + pemGap + `-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----)?`)
	// passwordHash fits a hash in the form of crypt(3), such as bcrypt's $2b$….
	passwordHash = lazy.Regexp(`\$(?:2[aby]|[156y]|apr1|argon2i?d?)\$[\w./$=,+]{20,}`)
	// urlPassword fits ://user:password@host. A password may hold a slash or an @ that nobody encoded, so it runs to
	// the last @ before the host.
	urlPassword = lazy.Regexp(`://[^/\s:"']*:((?:[^\s"'@,;]|[,;][^\s"'@:,;]){1,200}(?:@[^\s"'@/,;]{1,100})*)@[\w\[(/]`)
	// urlToken fits ://token@host.
	urlToken = lazy.Regexp(`://([\w-]{16,})@`)
	// portAndPath fits what urlPassword would mistake for a password in https://host:8080/users/@ana.
	portAndPath = lazy.Regexp(`^\d{1,5}[/?#]`)
	// driverLogin fits the password in user:password@tcp(host), as Go's MySQL driver takes it.
	driverLogin = lazy.Regexp(`[\w.-]:([^\s"':][^\s"']*)@(?:tcp|unix)\(`)
	// pgpassLine fits host:port:database:user:password. The host may not be all hex digits, as in an IPv6 address.
	pgpassLine = lazy.Regexp(`^(?:\*|[\w.-]*[g-zG-Z.][\w.-]*):(?:\d{4,5}|\*):[\w*.-]+:[\w*.@-]+:(\S+)\s*$`)
)

func compileAll(patterns ...string) (compiled []lazy.Pattern) {
	for _, pattern := range patterns {
		compiled = append(compiled, lazy.Regexp(pattern))
	}
	return compiled
}

// matches visits each match of a pattern. begin is where the match begins. start and end bound its last group, or the
// whole match if the pattern has no group.
func (s *scan) matches(pattern lazy.Pattern, visit func(begin, start, end int)) {
	if prefix, _ := pattern().LiteralPrefix(); !strings.Contains(s.text, prefix) {
		return
	}
	for _, match := range pattern().FindAllStringSubmatchIndex(s.text, -1) {
		visit(match[0], match[len(match)-2], match[len(match)-1])
	}
}

// findShapes finds the secrets that their form gives away.
func (s *scan) findShapes() {
	const shortestShape = 10
	if len(s.text) < shortestShape {
		return
	}
	for _, shape := range tokenShapes {
		s.matches(shape, func(begin, start, end int) {
			// A shape counts only at the start of a word, unless it is part of a URL's path.
			if (s.text[begin] == '/' || startsWord(s.text, begin)) && !looksLikeName(s.text[start:end]) {
				s.add(foundSecret{start: start, end: end, trust: trustOfLiteral(s.text[start:end]), certain: true})
			}
		})
	}
	for infix, shape := range infixShapes {
		if strings.Contains(s.text, infix) {
			s.matches(shape, func(_, start, end int) { s.add(foundSecret{start: start, end: end, trust: sure, certain: true}) })
		}
	}
	for _, shape := range []lazy.Pattern{pem, passwordHash} {
		s.matches(shape, func(_, start, end int) { s.add(foundSecret{start: start, end: end, trust: sureAsData, certain: true}) })
	}
	s.matches(urlPassword, func(_, start, end int) {
		isDigest := strings.HasPrefix(s.text[end:], "@sha256:") // an image's tag before its digest is no password
		if !isDigest && !portAndPath().MatchString(s.text[start:end]) {
			s.addValue(start, end, strong, noVariable)
		}
	})
	s.matches(urlToken, func(_, start, end int) { s.addValue(start, end, likely, noVariable) })
	if strings.Contains(s.text, "@tcp(") || strings.Contains(s.text, "@unix(") {
		s.matches(driverLogin, func(_, start, end int) { s.addValue(start, end, strong, noVariable) })
	}
}

// findInPgpass finds the password on a line of a .pgpass file. start is the line's offset in the text.
func (s *scan) findInPgpass(start int, line string) {
	if strings.Count(line, ":") < 4 || len(line) > 500 {
		return
	}
	if match := pgpassLine().FindStringSubmatchIndex(line); match != nil {
		s.addValue(start+match[2], start+match[3], strong, noVariable)
	}
}
