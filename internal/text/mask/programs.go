package mask

import (
	"path"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// program finds the secrets among the words that follow its name.
type program func(args []word) []word

// programs knows how everyday programs take a secret, other than by a flag that is named for one.
var programs = map[string]program{}

func init() {
	for names, find := range map[string]program{
		"mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlpump mysqlsh mysqlbinlog mariadb mariadb-dump mariadb-admin 7z 7za rar unrar": prefixed("-p"),
		"mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh useradd usermod rabbitmqadmin cypher-shell twine":                 option("-p"),
		"sqlcmd bcp osql tsql ipmitool mosquitto_pub mosquitto_sub zip unzip":                                                                 option("-P"),
		"ldapsearch ldapmodify ldapadd ldapdelete ldappasswd ldapwhoami":                                                                      option("-w"),
		"snmpget snmpset snmpwalk": option("-c", "-A", "-X"),
		"ssh-keygen":               option("-N", "-P"),
		// Only the first two words are sshpass's own. A later -p belongs to the command that it runs.
		"sshpass":                         func(args []word) []word { return option("-p")(args[:min(len(args), 2)]) },
		"redis-cli valkey-cli keydb-cli":  option("-a"),
		"curl":                            either(curlLogin, option("--oauth2-bearer"), cookies),
		"etcdctl http https xh":           after(":", option("--user", "-a", "--auth")),
		"lftp":                            after(",", option("-u")),
		"smbclient rpcclient":             after("%", option("-U")),
		"sqlplus sqlldr expdp impdp rman": oracleLogin,
		"openssl":                         either(option("-k"), prefixed("pass:"), given("passwd", lastWord)),
		"htpasswd":                        htpasswd,
		"mosquitto_passwd":                given("-b", lastWord),
		"rabbitmqctl":                     either(given("add_user", lastWord), given("change_password", lastWord)),
		"ConvertTo-SecureString":          firstValue,
		"AUTH":                            redisAuth,
		"SETUSER setuser":                 prefixed(">"),
		"docker podman buildah nerdctl helm skopeo oras cf argocd": given("login", option("-p")),
		"az":                                    either(given("login", option("-p")), given("sql", option("-p")), given("postgres", option("-p")), given("keyvault", given("set", option("--value")))),
		"aws":                                   given("SecureString", option("--value")),
		"gh glab":                               given("secret", option("--body", "-b")),
		"kubectl oc":                            either(given("secret", after("=", option("--from-literal"))), given("login", option("-p"))),
		"vault bao":                             either(given("put", pairs), given("patch", pairs), given("unseal", lastWord), given("login", generated), given("auth/approle/login", generated)),
		"influx":                                option("-t"),
		"mc":                                    given("alias", generated),
		"net":                                   given("user", generated),
		"fly flyctl wrangler doppler":           given("secrets", pairs),
		"chpasswd passwd smbpasswd sudo gcloud": func([]word) []word { return nil }, // these take it on standard input
	} {
		for name := range strings.FieldsSeq(names) {
			programs[name] = find
		}
	}
}

func isKnownProgram(name string) bool { return programs[name] != nil }

// secrets lists the parts of a command's words that are secrets. The program may follow a wrapper such as sudo.
// It also lists what a command is given on standard input as a secret, and what echo writes to a file that is
// named for one.
func (c command) secrets() (found []word) {
	const mostPrograms = 8
	seen := 0
	for i, w := range c.words {
		if find := programs[path.Base(w.text)]; find != nil && seen < mostPrograms {
			seen++
			values := find(c.words[i+1:])
			if c.mayBeAnArgument(i) { // as in `find /var/lib/mysql -prune`
				values = slices.DeleteFunc(slices.Clone(values), func(value word) bool { return looksLikeName(value.text) })
			}
			found = append(found, values...)
		}
	}
	switch {
	case mentions(c.words, "chpasswd"):
		found = append(found, after(":", func(input []word) []word { return input })(c.input)...)
	case mentions(c.words, "--password-stdin", "--with-token", "passwd", "smbpasswd", "secret", "secrets"),
		mentions(c.words, "sudo") && mentions(c.words, "-S"):
		found = append(found, c.input...)
	case c.echoes() && Mask{}.SecretKey(path.Base(c.output)):
		found = append(found, lastWord(c.words[1:])...)
	}
	return found
}

// namingFlags take the name of something, such as a container or a user.
var namingFlags = set("--name --user -u --file -f --host -h --network --namespace --container --owner --group")

// mayBeAnArgument reports whether a word that has a program's name stands where a flag's value or a folder would.
func (c command) mayBeAnArgument(i int) bool {
	if i == 0 {
		return false
	}
	previous, folder := c.words[i-1].text, path.Dir(c.words[i].text)
	return namingFlags[previous] || folder != "." && !strings.HasSuffix(folder, "bin")
}

func mentions(words []word, names ...string) bool {
	return slices.ContainsFunc(words, func(w word) bool { return slices.Contains(names, w.text) })
}

// option finds the values of flags, given as -x VALUE, -xVALUE or --flag=VALUE.
func option(flags ...string) program {
	return func(args []word) (values []word) {
		for i, arg := range args {
			for _, flag := range flags {
				switch long := len(flag) > 2; {
				case arg.text == flag && i+1 < len(args) && !strings.HasPrefix(args[i+1].text, "-"):
					values = append(values, args[i+1])
				case long && strings.HasPrefix(arg.text, flag+"="):
					values = append(values, arg.from(len(flag)+1))
				case !long && strings.HasPrefix(arg.text, flag) && !looksLikeName(arg.text):
					values = append(values, arg.from(len(flag)))
				}
			}
		}
		return values
	}
}

// prefixed finds what follows a prefix in the same word, as in -pVALUE.
func prefixed(prefix string) program {
	return func(args []word) (values []word) {
		for _, arg := range args {
			if strings.HasPrefix(arg.text, prefix) {
				values = append(values, arg.from(len(prefix)))
			}
		}
		return values
	}
}

// after keeps what follows a separator in each value, such as the password in user:password.
func after(separator string, find program) program {
	return func(args []word) (values []word) {
		for _, value := range find(args) {
			if i := strings.Index(value.text, separator); i >= 0 {
				values = append(values, value.from(i+len(separator)))
			}
		}
		return values
	}
}

// given applies find only to a command that has a certain word, alone or as the value of --type=.
func given(required string, find program) program {
	return func(args []word) []word {
		if !mentions(args, required) && !mentions(args, "--type="+required) {
			return nil
		}
		return find(args)
	}
}

// either returns what any of finds finds.
func either(finds ...program) program {
	return func(args []word) (values []word) {
		for _, find := range finds {
			values = append(values, find(args)...)
		}
		return values
	}
}

// lastWord finds the last word, unless that is a flag, a path or Vault's subcommand "unseal".
func lastWord(args []word) []word {
	if len(args) == 0 || strings.HasPrefix(args[len(args)-1].text, "-") || looksLikePath(args[len(args)-1].text) || args[len(args)-1].text == "unseal" {
		return nil
	}
	return args[len(args)-1:]
}

// firstValue finds the first word that is not a flag.
func firstValue(args []word) []word {
	i := slices.IndexFunc(args, func(arg word) bool { return !strings.HasPrefix(arg.text, "-") })
	return args[max(i, 0) : i+1]
}

// pairs finds the values in name=value words. It skips name=@file, which only names a file.
func pairs(args []word) []word {
	named := slices.DeleteFunc(slices.Clone(args), func(arg word) bool { return strings.HasPrefix(arg.text, "-") || strings.Contains(arg.text, "=@") })
	return after("=", func(args []word) []word { return args })(named)
}

// generated finds the words that look generated, and the values of name=value words that do.
func generated(args []word) (values []word) {
	for _, arg := range args {
		if value := arg.from(strings.IndexByte(strings.TrimRight(arg.text, "="), '=') + 1); looksRandom(value.text) {
			values = append(values, value)
		}
	}
	return values
}

// redisAuth finds the password in AUTH [user] password. With more words, it may be a line of a log.
func redisAuth(args []word) []word {
	if len(args) > 2 {
		return generated(args[:2])
	}
	return lastWord(args)
}

// curlUserFlag fits -u at the end of a run of switches, as in -sSu.
var curlUserFlag = lazy.Regexp(`^-[fsSLkviIG]+u$`)

// curlLogin finds the password in user:password, or the key that some services take as a user with no password.
func curlLogin(args []word) (values []word) {
	logins := option("-u", "--user", "-U", "--proxy-user")(args)
	for i := 1; i < len(args); i++ {
		if curlUserFlag().MatchString(args[i-1].text) {
			logins = append(logins, args[i])
		}
	}
	for _, login := range logins {
		if user, password, has := strings.Cut(login.text, ":"); password != "" {
			values = append(values, login.from(len(user)+1))
		} else if has && !looksLikeName(user) {
			values = append(values, word{user, login.start})
		}
	}
	return values
}

func cookies(args []word) (values []word) {
	for _, list := range option("-b", "--cookie")(args) {
		start := list.start
		for cookie := range strings.SplitSeq(list.text, ";") {
			if i := strings.IndexByte(cookie, '='); i >= 0 && !looksLikeName(cookie[i+1:]) {
				values = append(values, word{cookie, start}.from(i+1))
			}
			start += len(cookie) + 1
		}
	}
	return values
}

// htpasswd takes the password as its last word under -b, which may be joined with other switches.
func htpasswd(args []word) []word {
	batch := func(arg word) bool { return strings.HasPrefix(arg.text, "-") && strings.Contains(arg.text, "b") }
	if !slices.ContainsFunc(args, batch) {
		return nil
	}
	return lastWord(args)
}

var oracleUser = lazy.Regexp(`^(?:userid=)?\w+/([^@/]+)(?:@|$)`)

func oracleLogin(args []word) (values []word) {
	for _, arg := range args {
		if match := oracleUser().FindStringSubmatchIndex(arg.text); match != nil {
			values = append(values, word{arg.text[:match[3]], arg.start}.from(match[2]))
		}
	}
	return values
}
