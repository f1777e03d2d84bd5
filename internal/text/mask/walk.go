package mask

import (
	"encoding/json"
	"slices"
	"sort"
	"strings"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file walks through a JSON value, such as a call's arguments, and builds the [Hidden] tree that says what to
// mask in it. Each findIn method returns the tree for its own part, which is nil if that part hides nothing. Its
// parameter around holds what the rest of the document says about that part, such as its key.

// walker works out what a Mask hides in a JSON value.
type walker struct {
	mask  Mask
	known *secretIndex     // finds the Mask's Values in a text
	notes *inspectionNotes // nil except during [Mask.Inspect]
	// onSecret, if set, is called with each secret that is found other than through the Mask's Values. certain says
	// that it may be learnt even if it reads like an ordinary word.
	onSecret func(secret string, certain bool)
}

func (m Mask) newWalker() *walker { return &walker{mask: m, known: newSecretIndex(m.Values)} }

// inspectionNotes is what [Mask.Inspect] needs to tell which of a call's masks may hide more than a secret.
type inspectionNotes struct {
	hides    bool                // whether anything is masked
	doubtful map[string]bool     // for each argument, whether one of its masks may hide part of a command
	assigned map[string][]string // for each variable, such as a shell's, the arguments in which it is given a masked value
	used     map[string]bool     // the variables that are used other than as a secret
	sources  map[string][]string // for each variable, the variables that are copied to it
}

// addUse notes that a variable is used other than as a secret. So is each variable that is copied to it.
func (n *inspectionNotes) addUse(variable string) {
	if n.used[variable] {
		return
	}
	n.used[variable] = true
	for _, source := range n.sources[variable] {
		n.addUse(source)
	}
}

// addCopy notes that one variable is copied to another, as in TOKEN=$PASSWORD.
func (n *inspectionNotes) addCopy(from, to string) {
	n.sources[to] = append(n.sources[to], from)
	if n.used[to] {
		n.addUse(from)
	}
}

// addMask notes one mask in an argument. variable is the name that the masked value is given to, or "".
func (n *inspectionNotes) addMask(argument, variable string, isDoubtful bool) {
	n.hides = true
	n.doubtful[argument] = n.doubtful[argument] || isDoubtful
	n.assigned[variable] = append(n.assigned[variable], argument)
}

func (w *walker) findInValue(value any, around surroundings) *Hidden {
	switch v := value.(type) {
	case string:
		return w.findInText(v, around)
	case float64, json.Number:
		if text := jsonval.StringOrJSON(v); !isCount(text, around) {
			return w.findInText(text, around)
		}
	case []any:
		return w.findInList(v, around)
	case jsonval.Object:
		return w.findInObject(v, around)
	}
	return nil
}

// isCount reports whether a number under a key that only may hold a secret is a count. It is if the key is plural,
// as bonus_tokens is, or if the number is short and no PIN.
func isCount(number string, around surroundings) bool {
	if around.secrecy == ordinary || around.secrecy > likely {
		return false
	}
	isPlural := strings.HasSuffix(around.key, "s")
	return isPlural || (len(number) < 6 && !strings.EqualFold(around.key, "pin"))
}

func (w *walker) findInObject(object jsonval.Object, around surroundings) (hidden *Hidden) {
	for key, child := range object {
		secrecy := w.mask.strengthOfMember(object, key, around.secrecy)
		inner := around.ofMember(object, key, secrecy)
		inner = w.mask.raiseByFileName(inner, child)
		// Digits under "pin" are a secret, though a short number would otherwise pass for a name or a count.
		if strings.EqualFold(key, "pin") && inner.secrecy == likely && strings.Trim(scalarText(child), "0123456789") == "" {
			inner.secrecy = declared
		}
		text, isText := child.(string)
		rows, isList := child.([]any)
		var member *Hidden
		switch {
		case isText && key == "patch" && isKubernetesSecret(object): // the patch itself does not say that it is for a Secret
			member = w.findInText(text, inner, findSecretData(text)...)
		case isList && key != "columns" && object["columns"] != nil: // perhaps the result of a query
			member = w.findInRows(rows, object["columns"], inner)
		default:
			member = w.findInValue(child, inner)
		}
		// The key itself may hold a secret too.
		inKey := w.findInText(key, surroundings{argument: inner.argument})
		hidden = hidden.withMember(key, inKey.Spans(), member)
	}
	return hidden
}

// findInList reads a list, which may be the words of a command.
func (w *walker) findInList(items []any, around surroundings) (hidden *Hidden) {
	secrets := w.secretsInWords(around.program, items)
	for i, item := range items {
		text, isText := item.(string)
		if !isText {
			hidden = hidden.withItem(i, w.findInValue(item, around))
			continue
		}
		aroundItem := around
		isSecondOfPair := i == 1 && len(items) == 2
		if isSecondOfPair && around.secrecy == ordinary && w.mask.SecretKey(scalarText(items[0])) { // as in ["password", "…"]
			aroundItem.secrecy = possible
			aroundItem.guessed = true
		}
		hidden = hidden.withItem(i, w.findInText(text, aroundItem, secrets[i]...))
	}
	return hidden
}

// secretsInWords reads a list as the words of a command, such as ["mysql", "-pVALUE"]. It returns the secrets by the
// index of their item, with offsets within that item. program is the command's first word if the list lacks it, or "".
func (w *walker) secretsInWords(program string, items []any) map[int][]foundSecret {
	var cmd command
	var starts []int // the offset of each item, as if they stood in one line with a space between them
	secrets := map[int][]foundSecret{}
	length := 0
	for i, item := range items {
		text, _ := item.(string)
		if i > 0 && w.isValueOfSecretFlag(cmd.words[i-1].text, text) {
			secrets[i] = []foundSecret{{end: len(text), trust: trustOfWord(text)}}
		}
		cmd.words = append(cmd.words, word{text: text, start: length})
		starts = append(starts, length)
		length += len(text) + 1
	}
	if program != "" {
		// The start -1 puts the program before every item, since it is in none of them.
		cmd.words = slices.Insert(cmd.words, 0, word{text: program, start: -1})
	}
	for _, secret := range cmd.secrets() {
		i := sort.SearchInts(starts, secret.start+1) - 1 // the item in which the secret begins
		if i >= 0 && isSecret(secret.text, strong) {
			start := secret.start - starts[i]
			secrets[i] = append(secrets[i], foundSecret{start: start, end: start + len(secret.text), trust: trustOfWord(secret.text)})
		}
	}
	return secrets
}

// isValueOfSecretFlag reports whether two neighbouring words are a flag such as --password and the secret that it takes.
func (w *walker) isValueOfSecretFlag(flag, value string) bool {
	if !strings.HasPrefix(flag, "-") || strings.HasPrefix(value, "-") {
		return false
	}
	takesNextWord := !strings.Contains(flag, "=") && !isSwitch(flag)
	return takesNextWord && isSecret(value, w.mask.strengthOf(flag))
}

// findInText reads one string. more holds any secrets in it that the caller has already found.
func (w *walker) findInText(text string, around surroundings, more ...foundSecret) *Hidden {
	if isSecret(text, around.secrecy) {
		return w.hideWhole(text, around)
	}
	s := w.mask.scan(text, around.reading(text))
	s.found = append(s.found, more...)
	if len(s.found) == 0 && isConnectionKey(around.key) && holdsRandomText(text) {
		return w.hideWhole(text, around)
	}
	if w.onSecret != nil {
		for _, f := range s.found {
			w.onSecret(text[f.start:f.end], f.certain)
		}
	}
	found := w.withKnownSecrets(s)
	if w.notes != nil {
		s.addUsedVariables(w.notes)
		willRun := s.reading != asData
		for _, f := range found {
			isDoubtful := f.trust == doubtful || (f.trust == sureAsData && willRun)
			w.notes.addMask(around.argument, f.variable, isDoubtful)
		}
	}
	return hiddenSpans(mergeIntoSpans(found))
}

// hideWhole hides a value that is a secret from end to end.
func (w *walker) hideWhole(secret string, around surroundings) *Hidden {
	if w.onSecret != nil {
		certain := around.secrecy >= strong && !isNameWithoutDigits(secret)
		w.onSecret(secret, certain)
	}
	if w.notes != nil {
		// If no key says that this is a secret, it may be a command, as in a file that only has a secret's name.
		isDoubtful := around.guessed && trustOfLiteral(strings.TrimSpace(secret)) != sure
		w.notes.addMask(around.argument, around.key, isDoubtful)
	}
	return hiddenSpans([]Span{{0, len(secret)}})
}

// withKnownSecrets returns the secrets that a scan found, and one more for each of the Mask's Values that it missed in
// its text. Those are doubtful, since nothing in this text says that they are values.
func (w *walker) withKnownSecrets(s *scan) []foundSecret {
	own := mergeIntoSpans(s.found) // the scan's own spans, less those that have been passed
	found := s.found
	w.known.each(s.text, func(start, end int) { // these come in the order of their starts
		for len(own) > 0 && own[0].End < end {
			own = own[1:]
		}
		switch last := len(found) - 1; {
		case len(own) > 0 && own[0].Start <= start: // the scan has already found all of it
		case last >= len(s.found) && start <= found[last].end: // it overlaps or touches the known secret before it
			found[last].end = max(found[last].end, end)
		default:
			found = append(found, foundSecret{start: start, end: end, trust: doubtful})
		}
	})
	return found
}

// holdsRandomText reports whether some part of a URL or a connection string looks generated.
func holdsRandomText(text string) bool {
	parts := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(";=:@/,&? ", r) })
	return slices.ContainsFunc(parts, func(part string) bool { return looksRandom(part) && !resourceName().MatchString(part) })
}

// isNameWithoutDigits reports whether a value could be a name or a word, and has no digit to set it apart from one.
func isNameWithoutDigits(value string) bool {
	return looksLikeName(value) && !strings.ContainsAny(value, "0123456789 ")
}
