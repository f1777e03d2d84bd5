package jsonval

import (
	"bytes"
	"slices"
)

// Close repairs a JSON object or array that was cut short. It drops an unfinished key, number or keyword at the
// end, and closes the string and the brackets that are still open. For example, {"a":1,"b becomes {"a":1}. It
// does not check that the text was JSON.
func Close(cut []byte) []byte {
	var closers []byte // the closing brackets of the containers that are open now
	var kept []byte    // what must be closed if the text stops at end
	end := 0           // the last place where the text can stop
	inValue := false   // whether a string here would be a value, and not a key
	stop := func(at int) {
		end = at
		kept = append(kept[:0], closers...)
	}
	for i := 0; i < len(cut); i++ {
		switch c := cut[i]; c {
		case '{', '[':
			closers = append(closers, c+2) // in ASCII, each closer is two after its opener
			inValue = c == '['
			stop(i + 1)
		case '}', ']':
			closers = closers[:max(len(closers)-1, 0)]
			stop(i + 1)
		case ':':
			inValue = true
		case ',':
			inValue = bytes.HasSuffix(closers, []byte("]"))
			stop(i)
		case '"':
			last, closed := endOfString(cut, i)
			if !closed && inValue {
				stop(last)
				kept = append(kept, '"')
			} else if inValue {
				stop(last + 1)
			}
			i = last
			if !closed {
				i = len(cut)
			}
		}
	}
	slices.Reverse(kept)
	return slices.Concat(bytes.ToValidUTF8(cut[:end], nil), kept)
}

// endOfString finds the closing quote of the string that opens at start or, if it has none, the end of its last whole escape.
func endOfString(text []byte, start int) (at int, closed bool) {
	for at = start + 1; at < len(text) && text[at] != '"'; {
		length := 1
		if text[at] == '\\' {
			length = len(`\n`)
			if bytes.HasPrefix(text[at:], []byte(`\u`)) {
				length = len(`\u0000`)
			}
		}
		if at+length > len(text) {
			return at, false
		}
		at += length
	}
	return at, at < len(text)
}
