package requests

import (
	"context"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

var (
	// recordedPolicies holds a flag for each policy that is in the audit log, by its digest.
	recordedPolicies = work.Kind[work.Flag]{Prefix: "policy:", Life: work.Forever}
	// knownScopes lists the scopes that a freeze can name, such as "server:db". It is for the commands that have
	// only the store, and no configuration. Its ID is "".
	knownScopes = work.Kind[[]string]{Prefix: "scopes", Life: work.Forever}
)

// RecordPolicyAndFreezeScopes is called when a replica starts. It adds the policy's text to the audit log, if no replica
// has started with that policy before. It also stores the scopes that a freeze can name. servers lists the names of the
// MCP servers. It does not retry a stale commit, so its caller must try again after an error.
func (s *Service) RecordPolicyAndFreezeScopes(ctx context.Context, servers []string) error {
	rules := s.cfg.Policy
	recorded, err := recordedPolicies.Read(ctx, s.cfg.Store, rules.Digest())
	if err != nil {
		return err
	}
	known, err := knownScopes.Read(ctx, s.cfg.Store, "")
	if err != nil {
		return err
	}
	scopes := rules.FreezeScopes()
	for _, server := range slices.Sorted(slices.Values(servers)) {
		scopes = append(scopes, "server:"+server)
	}
	if recorded.Exists() && slices.Equal(known.Data, scopes) {
		return nil
	}
	commit := &work.Commit{Label: work.LabelAdmin}
	known.Data = scopes
	known.Save(commit)
	if !recorded.Exists() {
		recorded.Save(commit)
		record := approval.Record{
			Time:   time.Now().UTC(),
			Event:  approval.EventPolicyChanged,
			Policy: rules.Digest(),
			Text:   s.cfg.Mask.Text(rules.Text()),
		}
		commit.Audit = []work.Audit{{Record: record}}
	}
	return s.cfg.Store.Commit(ctx, commit)
}
