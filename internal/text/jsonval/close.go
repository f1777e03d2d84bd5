package jsonval

import (
	"bytes"
	"slices"
)

// RepairCut repairs a JSON object or array that was cut short. It drops an unfinished key, number or keyword at the
// end, and closes the string and the brackets that are still open. For example, {"a":1,"b becomes {"a":1}. It
// does not check that the text was JSON.
func RepairCut(cut []byte) []byte {
	var closers []byte      // the closing brackets of the containers that are open now
	var closersAtEnd []byte // what must be closed if the text stops at end, outermost first
	end := 0                // the last offset at which the text can stop
	inValue := false        // whether a string here would be a value, and not a key
	// canStopAt notes that cut[:at] would be whole JSON once its open brackets were closed.
	canStopAt := func(at int) {
		end = at
		closersAtEnd = append(closersAtEnd[:0], closers...)
	}
	for i := 0; i < len(cut); i++ {
		switch c := cut[i]; c {
		case '{', '[':
			closers = append(closers, c+2) // in ASCII, each closer is two after its opener
			inValue = c == '['
			canStopAt(i + 1)
		case '}', ']':
			closers = closers[:max(len(closers)-1, 0)]
			canStopAt(i + 1)
		case ':':
			inValue = true
		case ',':
			inValue = bytes.HasSuffix(closers, []byte("]"))
			canStopAt(i)
		case '"':
			last, closed := endOfString(cut, i)
			if !closed && inValue {
				canStopAt(last)
				closersAtEnd = append(closersAtEnd, '"')
			} else if inValue {
				canStopAt(last + 1)
			}
			i = last
			if !closed {
				i = len(cut)
			}
		}
	}
	slices.Reverse(closersAtEnd)
	return slices.Concat(bytes.ToValidUTF8(cut[:end], nil), closersAtEnd)
}

// endOfString returns the offset of the closing quote of the string that opens at start. If the string is not closed,
// it returns where the text ends, less any escape that was cut in two.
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
