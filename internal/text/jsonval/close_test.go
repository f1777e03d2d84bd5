package jsonval

import (
	"encoding/json"
	"testing"
)

func TestJSONCutAnywhereCloses(t *testing.T) {
	const whole = `{"a": [1, -2.5e3, true, {"b\"": "x\\\u00e9é\n"}, [], null], "c": {"d": "text"}, "e": 7}`
	for n := 1; n <= len(whole); n++ {
		if closed := RepairCut([]byte(whole[:n])); !json.Valid(closed) {
			t.Errorf("%s closes as %s", whole[:n], closed)
		}
	}
	if got := string(RepairCut([]byte(`{"a": ["some te`))); got != `{"a": ["some te"]}` {
		t.Error(got)
	}
}

func TestDecodeKeepsEveryDigit(t *testing.T) {
	for text, want := range map[string]string{
		`{"id": 812345678901234567}`: `{"id":"812345678901234567"}`,
		`[9007199254740991, 1.5]`:    `[9007199254740991,1.5]`,
		`-9007199254740993`:          `"-9007199254740993"`,
		`1e999`:                      `"1e999"`,
	} {
		if value, _, err := Decode([]byte(text)); err != nil || Compact(value) != want {
			t.Errorf("%s gives %v, %v", text, value, err)
		}
	}
}
