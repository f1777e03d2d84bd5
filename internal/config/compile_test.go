package config

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/policy"
)

func TestAnIDThatCannotBeSlacksIsRefusedByItsKey(t *testing.T) {
	for path, spoil := range map[string]func(*policy.Config){
		"approvers.ana":           func(c *policy.Config) { c.Approvers["ana"] = "@ana" },
		"approvers.S0ANA":         func(c *policy.Config) { c.Approvers["S0ANA"] = "U0OTHER" },
		"groups.sre[1]":           func(c *policy.Config) { c.Groups = map[string][]string{"sre": {"S0SRE", "anna"}} },
		"policy.channel":          func(c *policy.Config) { c.Defaults.Channel = "#approvals" },
		"policy.rules[0].channel": func(c *policy.Config) { c.Rules = []policy.Rule{{Terms: policy.Terms{Channel: "prod"}}} },
	} {
		config := policy.Config{Approvers: map[string]string{"ana": "U0ANA"}, Defaults: policy.Terms{Channel: "C0CARDS"}}
		spoil(&config)
		if _, err := Compile(config); err == nil || !strings.HasPrefix(err.Error(), path+": ") {
			t.Errorf("%s: %v", path, err)
		}
	}
}
