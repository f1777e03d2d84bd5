package policy

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// durationKeys are the keys of a Config that hold a time.Duration.
var durationKeys = []string{"remind_after", "expire_after", "after", "hold", "report_within", "within"}

// Text is the configuration as YAML, for the audit log. The hashes of tokens are left out, and nothing else is masked.
func (p *Policy) Text() string {
	config := p.config
	config.ApproverTokens = nil
	config.Callers = maps.Clone(config.Callers)
	for name, caller := range config.Callers {
		caller.TokenSHA256 = ""
		config.Callers[name] = caller
	}
	// Going through JSON gives the keys the names of their JSON tags. What has just been encoded always decodes.
	tree, _, _ := jsonval.Decode([]byte(jsonval.Compact(config)))
	spellDurations(tree)
	const noWrapping = -1
	text, _ := yaml.Dump(tree, yaml.WithIndent(2), yaml.WithLineWidth(noWrapping)) // JSON is always YAML
	return string(text)
}

// spellDurations rewrites each duration in a decoded Config in place, from nanoseconds to text such as 15m0s.
func spellDurations(tree any) {
	// For an array, object is nil. It is never written to then, because Children gives each item the key "".
	object, _ := tree.(jsonval.Object)
	for key, child := range jsonval.Children(tree) {
		if duration, ok := durationIn(child); ok && slices.Contains(durationKeys, key) {
			object[key] = duration.String()
		} else if key != "require" { // the keys under require are groups, and a group may be named "hold"
			spellDurations(child)
		}
	}
}

// durationIn reads a decoded number of nanoseconds. jsonval.Decode gives a large one as a string of its digits.
func durationIn(value any) (_ time.Duration, ok bool) {
	switch v := value.(type) {
	case float64:
		return time.Duration(v), true
	case string:
		nanoseconds, err := strconv.ParseInt(v, 10, 64)
		return time.Duration(nanoseconds), err == nil
	}
	return 0, false
}
