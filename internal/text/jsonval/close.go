package jsonval

import (
	"bytes"
	"slices"
)

// Close returns the longest beginning of some cut JSON that can be made whole, made whole.
func Close(cut []byte) []byte {
	var closers, kept []byte // of the containers that are open now, and at the last place to stop
	end, inValue := 0, false // inValue: a string here would be no key
	stop := func(at int) { end, kept = at, append(kept[:0], closers...) }
	for i := 0; i < len(cut); i++ {
		switch c := cut[i]; c {
		case '{', '[':
			closers, inValue = append(closers, c+2), c == '[' // each closer is two after its opener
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
