package mask

import (
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/DataDog/go-sqllexer"
)

// This file finds the secrets in an SQL statement within a scan's text: a literal that goes into a column with a
// secret's name, or that follows words such as PASSWORD or IDENTIFIED BY. It lexes the statement and does not parse it,
// so it works for any dialect.

var (
	// sqlVerbs is a quick test of a word, before sqlBeginning is tried.
	sqlVerbs = wordSet("select insert update delete alter create grant set change replace merge open backup restore copy where")
	// sqlBeginning fits enough of a statement's start, such as "update users set ", to tell it from English.
	sqlBeginning = lazy.Regexp(`(?is)^(?:select\s.*\bfrom\s|(?:insert|replace|merge)\s+(?:ignore\s+)?into\s|` +
		`update\s+\S+\s+(?:\w+\s+)?set\s|delete\s+from\s|` +
		`(?:alter|create)\s+(?:or\s+replace\s+)?(?:user|role|login|server|subscription|database|master|credential|system|table|secret|stage)\b|` +
		`(?:backup|restore)\s+(?:database|log|certificate|(?:service\s+)?master\s+key)\s.*\b(?:disk|url|file)\s*=|copy\s+\S+\s+(?:from|to)\s+'|` +
		`grant\s.*\bto\s|set\s+password\b|change\s+(?:master|replication)\s|open\s+master\s|where\s+\S+\s*=)`)
	// A literal that is given to one of these is about to be hashed or used as a key.
	hashFunctions = wordSet("password crypt md5 sha1 sha2 hashbytes pgp_sym_encrypt aes_encrypt")
)

// beginsStatement reports whether a word, which stands at an offset, is the first of an SQL statement.
func (s *scan) beginsStatement(at int, word string) bool {
	const enough = 200
	isVerb := len(word) < 8 && sqlVerbs[strings.ToLower(word)] // the length spares most words the lookup
	return isVerb && sqlBeginning().MatchString(s.text[at:min(at+enough, len(s.text))])
}

type sqlToken struct {
	text       string // as it is written, with any quotes
	start, end int    // offsets in the scan's text
	literal    bool   // it is a quoted string
}

func (t sqlToken) is(word string) bool { return !t.literal && strings.EqualFold(t.text, word) }

// readStatement records the secrets in the SQL statement that begins at an offset, and moves s.sqlEnd past it, so that
// the scan does not read it again.
func (s *scan) readStatement(at int) {
	tokens := s.sqlTokens(at)
	s.sqlEnd = tokens[len(tokens)-1].end
	s.readLiterals(tokens)
	s.readNamedValue(tokens)
	s.readSetPassword(tokens)
}

// readLiterals records each literal that follows a secret key, as in password = 'x'. It also records each that goes
// into a secret column, as in INSERT INTO users (name, password) VALUES ('ana', 'x').
func (s *scan) readLiterals(tokens []sqlToken) {
	var columns map[int]strength // the strength of each column that an INSERT names, by its position
	var pending strength         // the strength that the tokens so far give to the next literal
	inValues := false            // past the word VALUES
	inArguments := false         // past the first argument of a function
	depth := 0                   // how many brackets are open
	column := 0                  // the position in its list of the name or value that is being read
	for i, t := range tokens {
		switch {
		case t.literal:
			if inValues && !inArguments {
				pending = max(pending, columns[column])
			}
			s.addLiteral(t, pending)
			pending = ordinary
		case t.is("("):
			depth++
			if depth == 1 {
				column = 0
				inArguments = false
			}
			if depth == 1 && !inValues { // the last list before VALUES is the one that names the columns
				columns = map[int]strength{}
			}
		case t.is(")"):
			depth--
			if depth == 0 {
				column = -1 // past the row
			}
		case t.is(","):
			pending = ordinary
			inArguments = depth > 1
			if depth == 1 {
				column++
			}
		// These may stand between a key and its literal, as in password = N'x', so they leave pending as it is.
		// N and E are the prefixes of a Unicode string and of a string with escapes.
		case t.is("="), t.is("N"), t.is("E"):
		// So may a function, as in password = md5('x').
		case hashFunctions[strings.ToLower(t.text)] && pending > ordinary:
		case t.is("values") && depth == 0:
			inValues = true
			pending = ordinary // the last column's name says nothing of the first value
		// IDENTIFIED may be up to three tokens back, as in IDENTIFIED WITH mysql_native_password BY 'x'.
		case i > 0 && (t.is("by") || t.is("as")) && hasIdentified(tokens[max(0, i-3):i]):
			pending = strong
		// Oracle's password needs no quotes after IDENTIFIED BY. The three keywords that may stand there are no password.
		case i > 0 && pending == strong && tokens[i-1].is("by") && !t.is("password") && !t.is("random") && !t.is("values"):
			s.addLiteral(t, strong)
			pending = ordinary
		default: // any other token may be a key or a column's name
			pending = s.mask.strengthOf(strings.Trim(t.text, "\"`[]@"))
			if depth == 1 && !inValues {
				columns[column] = max(columns[column], pending)
			}
		}
	}
}

// readSetPassword records the literal in SET PASSWORD FOR user = 'x', where the key is not next to its value.
func (s *scan) readSetPassword(tokens []sqlToken) {
	last := len(tokens) - 1
	tooShort := last <= 3 // readLiterals has dealt with SET PASSWORD = 'x'
	if tooShort || !tokens[0].is("set") || !tokens[1].is("password") {
		return
	}
	sign := slices.IndexFunc(tokens[:last], func(t sqlToken) bool { return t.is("=") })
	if sign > 0 && tokens[sign+1].literal {
		s.addLiteral(tokens[sign+1], strong)
	}
}

// readNamedValue finds the value in a statement on a table of settings, where another literal names a secret.
// It is the 'x' in SET value = 'x' WHERE name = 'smtp_password', and in VALUES ('smtp_password', 'x').
func (s *scan) readNamedValue(tokens []sqlToken) {
	namesSecret := func(t sqlToken) bool { return t.literal && s.mask.strengthOf(strings.Trim(t.text, "'")) >= strong }
	if !slices.ContainsFunc(tokens, namesSecret) {
		return
	}
	for i := 2; i < len(tokens); i++ {
		assigned := tokens[i-2].is("value") && tokens[i-1].is("=")
		listed := namesSecret(tokens[i-2]) && tokens[i-1].is(",")
		if tokens[i].literal && (assigned || listed) {
			s.addLiteral(tokens[i], likely)
		}
	}
}

// hasIdentified reports whether the tokens hold the first word of IDENTIFIED BY or IDENTIFIED AS, which a password follows.
func hasIdentified(tokens []sqlToken) bool {
	return slices.ContainsFunc(tokens, func(t sqlToken) bool { return t.is("identified") })
}

// addLiteral records what a token holds between its quotes, if that is a secret under a key of that strength. A token
// with no quotes may be a keyword or a name, so its mask may be doubtful.
func (s *scan) addLiteral(t sqlToken, secrecy strength) {
	quote := 0 // the length of the quote at each end, which may be a tag such as $pw$
	switch {
	case strings.HasPrefix(t.text, "$"):
		quote = strings.IndexByte(t.text[1:], '$') + 2
	case strings.HasPrefix(t.text, "'"), strings.HasPrefix(t.text, `"`):
		quote = 1
	}
	if len(t.text) > 2*quote {
		found := s.addValue(t.start+quote, t.end-quote, secrecy, noVariable)
		if quote == 0 && trustOfWord(t.text) == doubtful {
			found.markDoubtful()
		}
	}
}

// sqlTokens lexes one statement, which ends at a semicolon or at the shell quote that encloses it. It leaves out
// spaces and comments, and returns at least one token.
func (s *scan) sqlTokens(at int) (tokens []sqlToken) {
	lexer := sqllexer.New(s.text[at:])
	for {
		token := lexer.Scan()
		t := sqlToken{text: token.Value, start: at, end: at + len(token.Value)}
		// The last test stops at a token that is not what the text has here, since its offsets would be wrong.
		ends := token.Type == sqllexer.EOF || t.text == "" || t.text == ";" || s.closesQuote(at) || !s.hasAt(at, t.text)
		if ends && len(tokens) > 0 {
			return tokens
		}
		if ends {
			return []sqlToken{{start: at, end: at + 1}}
		}
		at = t.end
		t.literal = token.Type == sqllexer.STRING || token.Type == sqllexer.DOLLAR_QUOTED_STRING
		if token.Type != sqllexer.SPACE && token.Type != sqllexer.COMMENT && token.Type != sqllexer.MULTILINE_COMMENT {
			tokens = append(tokens, t)
		}
	}
}
