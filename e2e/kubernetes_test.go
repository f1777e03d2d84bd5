package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

// cluster is a real API server on loopback. It has no controllers and no nodes, so no pod runs.
type cluster struct {
	t           *testing.T
	dir, server string
	admin       string // a kubeconfig
}

func writeFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name)
}

func loopback(t *testing.T) string { return "127.0.0.1:" + strconv.Itoa(redistest.FreePort(t)) }

func startCluster(t *testing.T) *cluster {
	apiServer, etcd := redistest.Need(t, "kube-apiserver"), redistest.Need(t, "etcd")
	c := &cluster{t: t, dir: t.TempDir(), server: loopback(t)}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keyFile := writeFile(t, c.dir, "accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	database, token := "http://"+loopback(t), rand.Text()
	rig.Spawn(t, nil, etcd, "--data-dir", c.dir+"/etcd", "--listen-client-urls", database, "--advertise-client-urls", database, "--listen-peer-urls", "http://"+loopback(t))
	rig.Spawn(t, nil, apiServer, "--etcd-servers", database, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", strings.Split(c.server, ":")[1],
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24", "--cert-dir", c.dir, "--authorization-mode=RBAC",
		"--token-auth-file", writeFile(t, c.dir, "tokens.csv", token+",admin,1,system:masters\n"),
		"--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile, "--service-account-issuer=https://localhost")
	c.admin = c.kubeconfig("admin", token)
	redistest.Eventually(t, "the API server", func() bool { _, err := c.try("get", "--raw", "/readyz"); return err == nil })
	return c
}

func (c *cluster) kubeconfig(name, token string) string {
	return writeFile(c.t, c.dir, name, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"clusters": [{"name": "c", "cluster": {"server": "https://%s", "certificate-authority": %q}}],
		"users": [{"name": "u", "user": {"token": %q}}], "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}]}`,
		c.server, c.dir+"/apiserver.crt", token))
}

func (c *cluster) try(args ...string) (string, error) {
	cmd := exec.Command(redistest.Need(c.t, "kubectl"), append([]string{"--kubeconfig", c.admin, "--cache-dir", c.dir + "/cache"}, args...)...)
	cmd.Dir = rig.Root()
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (c *cluster) kubectl(args string) string {
	c.t.Helper()
	output, err := c.try(strings.Fields(args)...)
	if err != nil {
		c.t.Fatalf("kubectl %s: %s", args, output)
	}
	return output
}

func TestKubernetes(t *testing.T) {
	alertmanager := redistest.Need(t, "prometheus-alertmanager")
	redistest.Need(t, "kubernetes-mcp-server")
	c := startCluster(t)
	c.kubectl("apply -f manifests/kubernetes/namespace.yaml")
	t.Log(c.kubectl("apply -k manifests/kubernetes --dry-run=server --validate=strict --warnings-as-errors"))

	// The agent gets the example's narrow Role, and nothing more.
	c.kubectl("create namespace prod")
	c.kubectl("create deployment web --namespace prod --image shop/web:1 --replicas 3")
	c.kubectl("create configmap flags --namespace prod --from-literal cache=off --from-literal theme=dark")
	c.kubectl("create serviceaccount mastbot --namespace mastbot")
	c.kubectl("apply -f manifests/kubernetes/example-role.yaml --validate=strict")
	w := rig.New(t, rig.Options{Env: []string{"KUBECONFIG=" + c.kubeconfig("agent", c.kubectl("create token mastbot --namespace mastbot"))}})
	w.Write(example(t, "examples/kubernetes/mastbot.yaml"))
	bot := w.Start()

	address := loopback(t)
	rig.Spawn(t, nil, alertmanager, "--web.listen-address", address, "--cluster.listen-address=", "--storage.path", c.dir, "--config.file",
		writeFile(t, c.dir, "alertmanager.yml", example(t, "examples/kubernetes/alertmanager.yml", "30s", "0s", "5m", "1s", "4h", "1s",
			"http://mastbot.mastbot.svc:8080", bot.URL, "/etc/alertmanager/mastbot-api-token", writeFile(t, c.dir, "token", rig.APIToken))))
	web := func(more rig.Args) rig.Args {
		more["apiVersion"], more["kind"], more["namespace"], more["name"] = "apps/v1", "Deployment", "prod", "web"
		return more
	}
	plan := w.Model.Plan(rig.Call("resources_get", web(rig.Args{})), rig.Call("resources_scale", web(rig.Args{"scale": 9})),
		rig.Call("resources_create_or_update", rig.Args{"resource": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: flags, namespace: prod}\ndata: {cache: 'on'}\n"}),
		rig.Call("resources_scale", web(rig.Args{"scale": 12})))
	alert := func(pod string, endsIn time.Duration) {
		body := fmt.Sprintf(`[{"labels": {"alertname": "WebSlow", "namespace": "prod", "pod": %q}, "annotations": {"summary": "p99 is over 4 s (%s)"}, "endsAt": %q}]`,
			pod, plan, time.Now().Add(endsIn).Format(time.RFC3339Nano))
		redistest.Eventually(t, "Alertmanager to take the alert", func() bool {
			response, err := http.Post("http://"+address+"/api/v2/alerts", "application/json", strings.NewReader(body))
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
	}
	replicas := func() string { return c.kubectl("get deployment web --namespace prod -o jsonpath={.spec.replicas}") }

	alert("first", time.Hour)
	t.Log(w.Card(1))
	contains(t, w.Card(1).Blocks[:2].String(), "resources_scale Deployment web in prod", "replicas 3 → 9")
	contains(t, w.Edit(ana, w.Card(1), "scale", "5").String(), "replicas 3 → 5")
	w.Shows(w.Card(1), "*succeeded*", "Checking")
	if replicas() != "5" {
		t.Fatalf("kubectl shows %s replicas", replicas())
	}
	c.rollOut()
	w.Shows(w.Card(1), "check *passed*", `"ready":5`)

	contains(t, w.Card(2).Blocks[:2].String(), "ConfigMap flags in prod", "data.cache off → on")
	w.Click(ana, w.Card(2), "Approve")
	w.Click(ben, w.Card(2), "Approve")
	w.Shows(w.Card(2), "*succeeded*")
	contains(t, c.kubectl("get configmap flags --namespace prod -o jsonpath={.data}"), `"cache":"on"`)

	contains(t, w.Card(3).String(), "replicas 5 → 12")
	w.Model.Forget(plan) // the news of the alerts below names it again
	repeated := regexp.MustCompile(`alertmanager_notification_requests_total\{integration="webhook"\} ([3-9]|\d\d)`)
	redistest.Eventually(t, "Alertmanager to repeat the alert", func() bool {
		response, err := http.Get("http://" + address + "/metrics")
		w.Must(err)
		metrics, _ := io.ReadAll(response.Body)
		return response.Body.Close() == nil && repeated.Match(metrics)
	})
	alert("second", time.Hour)
	w.Reply(openings(w)[0], "Firing: WebSlow", "pod=second")
	alert("first", 0)
	w.Reply(w.Card(3), "Resolved: WebSlow", "pod=first")
	alert("second", 0)
	w.Shows(w.Card(3), "*withdrawn*", "The alert was resolved")
	if len(openings(w)) != 1 || replicas() != "5" {
		t.Fatalf("%d threads, %s replicas", len(openings(w)), replicas())
	}

	w.Click(ben, withUndo(w, 1), "Undo")
	contains(t, w.Card(4).String(), "replicas 5 → 3", "still as it left it")
	w.Click(ana, w.Card(4), "Approve")
	w.Shows(w.Card(4), "*succeeded*")
	if replicas() != "3" {
		t.Fatalf("kubectl shows %s replicas after the Undo", replicas())
	}
	c.rollOut()
	w.Shows(w.Card(1), "*undone*")
	changeAnImageAndUndoThat(w, c)
}

func changeAnImageAndUndoThat(w *rig.World, c *cluster) {
	image := func() string {
		return c.kubectl("get deployment web --namespace prod -o jsonpath={.spec.template.spec.containers[0].image},{.spec.replicas}")
	}
	approveAndRollOut := func(card int) {
		w.Click(ana, w.Card(card), "Approve")
		w.Click(ben, w.Card(card), "Approve")
		w.Shows(w.Card(card), "*succeeded*", "Checking")
		c.rollOut()
		w.Shows(w.Card(card), "check *passed*")
	}
	w.Ask(ana, rig.Call("resources_create_or_update", rig.Args{"resource": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: prod},
  spec: {template: {spec: {containers: [{name: web, image: "shop/web:2"}]}}}}`}))
	contains(c.t, w.Card(5).String(), "shop/web:1 → shop/web:2", "Rule `image`")
	approveAndRollOut(5)
	contains(c.t, image(), "shop/web:2,3")
	w.Click(ana, withUndo(w, 5), "Undo")
	contains(c.t, w.Card(6).String(), "shop/web:2 → shop/web:1", "still as it left it")
	approveAndRollOut(6)
	contains(c.t, image(), "shop/web:1,3")
}

// rollOut does what the controllers would: it has the status of the Deployment web say that all its pods are ready.
func (c *cluster) rollOut() {
	c.t.Helper()
	status := c.kubectl(`get deployment web --namespace prod -o go-template={"status":{"observedGeneration":{{.metadata.generation}},` +
		`"replicas":{{.spec.replicas}},"updatedReplicas":{{.spec.replicas}},"readyReplicas":{{.spec.replicas}},"availableReplicas":{{.spec.replicas}}}}`)
	c.kubectl("patch deployment web --namespace prod --subresource status --type merge --patch " + status)
}

func TestKubernetesAlertRules(t *testing.T) {
	for _, args := range []string{"check rules alerts.yaml", "test rules alerts_test.yaml"} {
		cmd := exec.Command(redistest.Need(t, "promtool"), strings.Fields(args)...)
		cmd.Dir = filepath.Join(rig.Root(), "manifests", "prometheus")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %s", args, output)
		}
	}
}
