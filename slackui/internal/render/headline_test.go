package render

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

func TestATitleKeepsTheArgumentThatMatters(t *testing.T) {
	long := strings.Repeat("and so on ", 20)
	for _, c := range []struct {
		tool, args string
		want       []string
	}{
		{"http_request", `{"method": "DELETE", "headers": {"Accept": "text/plain"}, "url": "https://api.example.test/v1/organizations/acme/projects/checkout/environments/production/flags/b"}`, []string{"DELETE", "https://api.", "/flags/b"}},
		{"terminate_instances", `{"instance_ids": ["i-0a1b2c3d4e5f60001", "i-0a1b2c3d4e5f60002", "i-0a1b2c3d4e5f60003", "i-0a1b2c3d4e5f60004"], "region": "eu-west-1"}`, []string{"instance_ids=", "0004"}},
		{"apply", `{"manifest": "kind: Deployment\nmetadata: {name: web}\n---\nkind: Service\nmetadata: {name: api}"}`, []string{"Deployment web", "Service api"}},
		{"apply", `{"manifest": "kind: Job\nmetadata: {name: tidy, namespace: ops}", "namespace": "prod"}`, []string{"in ops", "namespace=prod"}},
		{"post", `{"text": "Deploy is done\n` + long + `"}`, []string{"text=Deploy is done"}},
		{"send_email", `{"body": "We have restored the service. Thanks.", "subject": "Incident update", "to": "all@a.test"}`, []string{"to=all@a.test", "subject=Incident update"}},
		{"scale_deployment", `{"deployment": "payments-api", "namespace": "payments", "cluster": "prod-eu-west-1", "replicas": 0}`, []string{"replicas=0", "cluster=prod"}},
		{"create_issue", `{"owner": "acme", "repo": "shop", "title": "Checkout down", "body": "The service has been failing since this morning"}`, []string{"title=Checkout down"}},
		{"write_file", `{"path": "/home/ana/My Documents/a.txt", "content": "hello there, this is the text of the file for the team"}`, []string{"/home/ana/My Documents/a.txt"}},
		{"write_file", `{"path": "/srv/prod/kubernetes/overlays/eu-west-1/payments/values.yaml"}`, []string{"/srv/prod/", "values.yaml"}},
		{"exec", `{"command": "kubectl", "args": ["delete", "namespace", "prod"]}`, []string{"exec: kubectl delete namespace prod"}},
		{"run_sql", `{"database": "shop", "sql": "BEGIN;\nDELETE FROM carts\n WHERE updated_at < now() - interval '30 days';\nCOMMIT;"}`, []string{"DELETE FROM carts"}},
		{"edit_file", `{"path": "/a", "edits": [{"newText": "keepalive 64; ` + long + `", "oldText": "keepalive 16"}]}`, []string{"keepalive 64"}},
		{"exec", `{"command": ["sh", "-c", "rm x"]}`, []string{`exec: sh -c "rm x"`}},
		{"run_shell", `{"command": "kubectl --context prod-eu-west-1 -n payments rollout restart deployment/api"}`, []string{"--context prod", "restart deployment/api"}},
		{"run_shell", `{"command": "#!/bin/bash\nset -euo pipefail\n# ` + long + `\nreboot\n# ` + long + `"}`, []string{"reboot"}},
		{"run_sql", `{"sql": "-- ` + long + `\nDROP TABLE t", "connection_profile": "orders-production"}`, []string{"DROP TABLE t", "orders-production"}},
	} {
		for _, limit := range []int{maxHeader, maxTitleChars} {
			got := headline(c.tool, rendertest.Convert[approval.Args](json.RawMessage(c.args)), "d1gest", limit)
			for _, want := range c.want {
				if !strings.Contains(got, want) || utf8.RuneCountInString(got) > limit {
					t.Errorf("%q lacks %q, or is longer than %d", got, want, limit)
				}
			}
		}
	}
}
