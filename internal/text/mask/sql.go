package mask

import (
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/DataDog/go-sqllexer"
)

var (
	sqlVerbs     = set("select insert update delete alter create grant set change replace merge open backup restore copy where")
	sqlBeginning = lazy.Regexp(`(?is)^(?:select\s.*\bfrom\s|(?:insert|replace|merge)\s+(?:ignore\s+)?into\s|update\s+\S+\s+(?:\w+\s+)?set\s|delete\s+from\s|` +
		`(?:alter|create)\s+(?:or\s+replace\s+)?(?:user|role|login|server|subscription|database|master|credential|system|table|secret|stage)\b|` +
		`grant\s.*\bto\s|set\s+password\b|change\s+(?:master|replication)\s|open\s+master\s|where\s+\S+\s*=)`)
	// A literal that is given to one of these is about to be hashed or used as a key.
	hashFunctions = set("password crypt md5 sha1 sha2 hashbytes pgp_sym_encrypt aes_encrypt")
)

func (s *scan) beginsStatement(at int, word string) bool {
	const enough = 200
	return len(word) < 8 && sqlVerbs[strings.ToLower(word)] && sqlBeginning().MatchString(s.text[at:min(at+enough, len(s.text))])
}

type sqlToken struct {
	text       string
	start, end int
	literal    bool
}

func (t sqlToken) is(word string) bool { return !t.literal && strings.EqualFold(t.text, word) }

// readStatement finds the secrets in the SQL statement that begins at a place.
func (s *scan) readStatement(at int) {
	tokens := s.sqlTokens(at)
	s.sqlEnd = tokens[len(tokens)-1].end
	var columns []strength // of an INSERT
	var pending strength   // of the next literal
	inValues := false      // past the word VALUES
	inArguments := false   // past the first argument of a function
	depth, column := 0, 0
	for i, t := range tokens {
		switch {
		case t.literal:
			if inValues && column < len(columns) && !inArguments {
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
		case t.is(")"):
			depth--
			if depth == 0 {
				column = len(columns) // past the row
			}
		case t.is(","):
			pending = ordinary
			inArguments = depth > 1
			if depth == 1 {
				column++
			}
		// These may stand between a key and its literal, as in password = N'x', so they leave pending as it is.
		case t.is("="), t.is("N"), t.is("E"), hashFunctions[strings.ToLower(t.text)] && pending > ordinary:
		case t.is("values") && depth == 0:
			inValues = true
		case i > 0 && (t.is("by") || t.is("as")) && identifies(tokens[max(0, i-3):i]):
			pending = strong
		case i > 0 && pending == strong && tokens[i-1].is("by") && !t.is("password") && !t.is("random") && !t.is("values"): // Oracle's needs no quotes
			s.addLiteral(t, strong)
			pending = ordinary
		default:
			pending = s.mask.strengthOf(strings.Trim(t.text, "\"`[]@"))
			if depth == 1 && !inValues {
				columns = append(columns, pending)
			}
		}
	}
	s.readNamedValue(tokens)
	if last := len(tokens) - 1; last > 3 && tokens[0].is("set") && tokens[1].is("password") { // SET PASSWORD FOR user = 'x'
		if i := slices.IndexFunc(tokens[:last], func(t sqlToken) bool { return t.is("=") }); i > 0 && tokens[i+1].literal {
			s.addLiteral(tokens[i+1], strong)
		}
	}
}

// readNamedValue finds the value in a statement on a table of settings, where another literal names a secret.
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

// identifies reports whether the tokens hold the first word of IDENTIFIED BY or IDENTIFIED AS, which a password follows.
func identifies(tokens []sqlToken) bool {
	return slices.ContainsFunc(tokens, func(t sqlToken) bool { return t.is("identified") })
}

// addLiteral notes what a token holds between its quotes.
func (s *scan) addLiteral(t sqlToken, secrecy strength) {
	quote := 0 // the length of the quote at each end, which may be a tag such as $pw$
	switch {
	case strings.HasPrefix(t.text, "$"):
		quote = strings.IndexByte(t.text[1:], '$') + 2
	case strings.HasPrefix(t.text, "'"), strings.HasPrefix(t.text, `"`):
		quote = 1
	}
	if len(t.text) > 2*quote {
		found := s.addValue(t.start+quote, t.end-quote, secrecy, "")
		if quote == 0 && trustOfWord(t.text) == doubtful {
			found.doubt()
		}
	}
}

// sqlTokens lexes one statement, which ends at a semicolon or at the shell quote that encloses it. It returns at
// least one token.
func (s *scan) sqlTokens(at int) (tokens []sqlToken) {
	lexer := sqllexer.New(s.text[at:])
	for {
		token := lexer.Scan()
		t := sqlToken{text: token.Value, start: at, end: at + len(token.Value)}
		ends := token.Type == sqllexer.EOF || t.text == "" || t.text == ";" || s.closes(at) || !s.has(at, t.text)
		if ends && len(tokens) > 0 {
			return tokens
		} else if ends {
			return []sqlToken{{start: at, end: at + 1}}
		}
		at = t.end
		t.literal = token.Type == sqllexer.STRING || token.Type == sqllexer.DOLLAR_QUOTED_STRING
		if token.Type != sqllexer.SPACE && token.Type != sqllexer.COMMENT && token.Type != sqllexer.MULTILINE_COMMENT {
			tokens = append(tokens, t)
		}
	}
}
