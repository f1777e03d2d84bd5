package policy

import (
	"maps"
	"slices"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// durationKeys are the keys of a Config that hold a time.Duration.
var durationKeys = []string{"remind_after", "expire_after", "after", "hold", "report_within", "within"}

// Text is the configuration as YAML, for the audit log. It has no token's digest, and is not masked.
func (p *Policy) Text() string {
	config := p.config
	config.ApproverTokens = nil
	config.Callers = maps.Clone(config.Callers)
	for name, caller := range config.Callers {
		caller.TokenSHA256 = ""
		config.Callers[name] = caller
	}
	tree, _, _ := jsonval.Decode([]byte(jsonval.Compact(config)))
	spellDurations(tree)
	text, _ := yaml.Dump(tree, yaml.WithIndent(2), yaml.WithLineWidth(-1)) // JSON is always YAML
	return string(text)
}

func spellDurations(tree any) {
	object, _ := tree.(jsonval.Object)
	for key, child := range jsonval.Children(tree) {
		if number, isNumber := child.(float64); isNumber && slices.Contains(durationKeys, key) {
			object[key] = time.Duration(number).String()
		} else if key != "require" {
			spellDurations(child)
		}
	}
}

// Scopes lists the rules and the callers that a narrow freeze can name, as in rule:NAME and caller:NAME.
func (p *Policy) Scopes() (scopes []string) {
	for _, r := range p.config.Rules {
		if r.Name != "" {
			scopes = append(scopes, "rule:"+r.Name)
		}
	}
	for name := range p.config.Callers {
		scopes = append(scopes, "caller:"+name)
	}
	for name := range p.config.Approvers {
		if len(p.config.PersonalTokens) > 0 {
			scopes = append(scopes, "caller:"+Personal+name)
		}
	}
	slices.Sort(scopes)
	return scopes
}
