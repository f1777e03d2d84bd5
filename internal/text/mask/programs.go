package mask

import (
	"path"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file knows where everyday programs take a secret on their command line, as in mysql -pSECRET or
// curl -u ana:SECRET. Start with command.secrets.

// program picks the secrets out of the words that follow one program's name. The functions further down this file
// either are one, or build one.
type program func(args []word) []word

// programs knows how everyday programs take a secret, other than by a flag that is named for one.
var programs = map[string]program{}

func init() {
	// Each key lists the names of the programs that share a rule.
	for names, find := range map[string]program{
		// Databases and queues.
		"mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlpump mysqlsh mysqlbinlog": afterPrefix("-p"),
		"mariadb mariadb-dump mariadb-admin":                                              afterPrefix("-p"),
		"mongo mongosh mongodump mongorestore mongoexport mongoimport":                    flagValue("-p"),
		"cqlsh cypher-shell rabbitmqadmin":                                                flagValue("-p"),

		"sqlcmd bcp osql tsql":            flagValue("-P"),
		"sqlplus sqlldr expdp impdp rman": oracleLogin,
		"redis-cli valkey-cli keydb-cli":  flagValue("-a"),
		"AUTH":                            redisAuth,        // a command of Redis, as SETUSER is
		"SETUSER setuser":                 afterPrefix(">"), // as in ACL SETUSER ana >SECRET
		"influx":                          flagValue("-t"),
		"rabbitmqctl":                     allOf(ifHasWord("add_user", lastWord), ifHasWord("change_password", lastWord)),
		"mosquitto_pub mosquitto_sub":     flagValue("-P"),
		"mosquitto_passwd":                ifHasWord("-b", lastWord),

		// Clients of other services.
		"ldapsearch ldapmodify ldapadd ldapdelete ldappasswd ldapwhoami": flagValue("-w"),

		"curl":                     allOf(curlLogin, flagValue("--oauth2-bearer"), cookies),
		"etcdctl http https xh":    afterSeparator(":", flagValue("--user", "-a", "--auth")),
		"lftp":                     afterSeparator(",", flagValue("-u")),
		"smbclient rpcclient":      afterSeparator("%", flagValue("-U")),
		"snmpget snmpset snmpwalk": flagValue("-c", "-A", "-X"),
		"ipmitool":                 flagValue("-P"),
		"twine":                    flagValue("-p"),
		// Only the first two words are sshpass's own. A later -p belongs to the command that it runs.
		"sshpass": func(args []word) []word { return flagValue("-p")(args[:min(len(args), 2)]) },

		// Archives, keys and accounts.
		"7z 7za rar unrar":       afterPrefix("-p"),
		"zip unzip":              flagValue("-P"),
		"ssh-keygen":             flagValue("-N", "-P"),
		"openssl":                allOf(flagValue("-k"), afterPrefix("pass:"), ifHasWord("passwd", lastWord)),
		"useradd usermod":        flagValue("-p"),
		"htpasswd":               htpasswd,
		"net":                    ifHasWord("user", generatedWords),
		"ConvertTo-SecureString": firstValue,

		// Clouds, registries and stores of secrets.
		"docker podman buildah nerdctl helm skopeo oras cf argocd": ifHasWord("login", flagValue("-p")),

		"aws":     ifHasWord("SecureString", flagValue("--value")),
		"gh glab": ifHasWord("secret", flagValue("--body", "-b")),
		"kubectl oc": allOf(
			ifHasWord("secret", afterSeparator("=", flagValue("--from-literal"))),
			ifHasWord("login", flagValue("-p")),
		),
		"mc":                          ifHasWord("alias", generatedWords),
		"fly flyctl wrangler doppler": ifHasWord("secrets", pairValues),
		"az": allOf(
			ifHasWord("login", flagValue("-p")),
			ifHasWord("sql", flagValue("-p")),
			ifHasWord("postgres", flagValue("-p")),
			ifHasWord("keyvault", ifHasWord("set", flagValue("--value"))),
		),
		"vault bao": allOf(
			ifHasWord("put", pairValues),
			ifHasWord("patch", pairValues),
			ifHasWord("unseal", lastWord),
			ifHasWord("login", generatedWords),
			ifHasWord("auth/approle/login", generatedWords),
		),

		// These take a secret on standard input. They are listed because a scan parses a line as commands when it meets
		// a program of this table.
		"chpasswd passwd smbpasswd sudo gcloud": func([]word) []word { return nil },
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
	const mostPrograms = 8 // each one reads all the words after it, so this bounds the work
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
		found = append(found, afterSeparator(":", allWords)(c.input)...) // its input is user:password
	case mentions(c.words, "--password-stdin", "--with-token", "passwd", "smbpasswd", "secret", "secrets"),
		mentions(c.words, "sudo") && mentions(c.words, "-S"): // sudo -S reads the password from standard input
		found = append(found, c.input...)
	case c.echoes() && Mask{}.SecretKey(path.Base(c.output)): // as in `echo SECRET > /run/password`
		found = append(found, lastWord(c.words[1:])...)
	}
	return found
}

// namingFlags take the name of something, such as a container or a user.
var namingFlags = wordSet("--name --user -u --file -f --host -h --network --namespace --container --owner --group")

// mayBeAnArgument reports whether a word that has a program's name stands where a flag's value or a folder would.
func (c command) mayBeAnArgument(i int) bool {
	if i == 0 {
		return false
	}
	previous, folder := c.words[i-1].text, path.Dir(c.words[i].text)
	isOutsideBin := folder != "." && !strings.HasSuffix(folder, "bin")
	return namingFlags[previous] || isOutsideBin
}

// mentions reports whether any of the words is one of names.
func mentions(words []word, names ...string) bool {
	return slices.ContainsFunc(words, func(w word) bool { return slices.Contains(names, w.text) })
}

// flagValue finds the values of flags, given as -x VALUE, -xVALUE or --flag=VALUE. A word that looks like a name is not
// taken for -xVALUE, since it may be another flag, as -port is beside -p.
func flagValue(flags ...string) program {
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

// afterPrefix finds what follows a prefix in the same word, as in -pVALUE.
func afterPrefix(prefix string) program {
	return func(args []word) (values []word) {
		for _, arg := range args {
			if strings.HasPrefix(arg.text, prefix) {
				values = append(values, arg.from(len(prefix)))
			}
		}
		return values
	}
}

// afterSeparator keeps what follows a separator in each value, such as the password in user:password.
func afterSeparator(separator string, find program) program {
	return func(args []word) (values []word) {
		for _, value := range find(args) {
			if i := strings.Index(value.text, separator); i >= 0 {
				values = append(values, value.from(i+len(separator)))
			}
		}
		return values
	}
}

// ifHasWord applies find only to a command that has a certain word, alone or as the value of --type=.
func ifHasWord(required string, find program) program {
	return func(args []word) []word {
		if !mentions(args, required) && !mentions(args, "--type="+required) {
			return nil
		}
		return find(args)
	}
}

// allOf applies all of finds, and joins their results.
func allOf(finds ...program) program {
	return func(args []word) (values []word) {
		for _, find := range finds {
			values = append(values, find(args)...)
		}
		return values
	}
}

func allWords(args []word) []word { return args }

// lastWord finds the last word, unless that is a flag, a path or Vault's subcommand "unseal".
func lastWord(args []word) []word {
	if len(args) == 0 {
		return nil
	}
	last := args[len(args)-1].text
	if strings.HasPrefix(last, "-") || looksLikePath(last) || last == "unseal" {
		return nil
	}
	return args[len(args)-1:]
}

// firstValue finds the first word that is not a flag.
func firstValue(args []word) []word {
	i := slices.IndexFunc(args, func(arg word) bool { return !strings.HasPrefix(arg.text, "-") })
	if i < 0 {
		return nil
	}
	return args[i : i+1]
}

// pairValues finds the values in name=value words. It skips name=@file, which only names a file.
func pairValues(args []word) []word {
	isFlagOrFile := func(arg word) bool { return strings.HasPrefix(arg.text, "-") || strings.Contains(arg.text, "=@") }
	named := slices.DeleteFunc(slices.Clone(args), isFlagOrFile)
	return afterSeparator("=", allWords)(named)
}

// generatedWords finds the words that look generated, and the values of name=value words that do.
func generatedWords(args []word) (values []word) {
	for _, arg := range args {
		sign := strings.IndexByte(strings.TrimRight(arg.text, "="), '=') // -1 if there is none but base64's padding
		value := arg.from(sign + 1)
		if looksRandom(value.text) {
			values = append(values, value)
		}
	}
	return values
}

// redisAuth finds the password in AUTH [user] password. With more words, it may be a line of a log, so then it
// takes only what looks generated.
func redisAuth(args []word) []word {
	if len(args) > 2 {
		return generatedWords(args[:2])
	}
	return lastWord(args)
}

// curlUserFlag fits -u at the end of a run of switches, as in -sSu.
var curlUserFlag = lazy.Regexp(`^-[fsSLkviIG]+u$`)

// curlLogin finds the password in user:password, or the key that some services take as a user with no password.
func curlLogin(args []word) (values []word) {
	logins := flagValue("-u", "--user", "-U", "--proxy-user")(args)
	for i := 1; i < len(args); i++ {
		if curlUserFlag().MatchString(args[i-1].text) {
			logins = append(logins, args[i])
		}
	}
	for _, login := range logins {
		user, password, hasColon := strings.Cut(login.text, ":")
		if password != "" {
			values = append(values, login.from(len(user)+1))
		} else if hasColon && !looksLikeName(user) {
			values = append(values, word{user, login.start})
		}
	}
	return values
}

// cookies finds the values in curl's -b 'a=x; b=y', except those that look like names.
func cookies(args []word) (values []word) {
	for _, list := range flagValue("-b", "--cookie")(args) {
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

// oracleUser fits user/password or user/password@database. Its group is the password.
var oracleUser = lazy.Regexp(`^(?:userid=)?\w+/([^@/]+)(?:@|$)`)

func oracleLogin(args []word) (values []word) {
	for _, arg := range args {
		if match := oracleUser().FindStringSubmatchIndex(arg.text); match != nil {
			start, end := match[2], match[3]
			values = append(values, word{arg.text[:end], arg.start}.from(start))
		}
	}
	return values
}
