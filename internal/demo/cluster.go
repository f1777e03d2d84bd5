package demo

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"

	"github.com/mastbot/mastbot/internal/standin/scripted"
	"github.com/mastbot/mastbot/policy"
)

const (
	slowImage = "shop/checkout:2.4.1"
	goodImage = "shop/checkout:2.4.0"
)

var scriptedPolicy = policy.Config{
	Approvers: map[string]string{"ana": "U0ANA00001", "ben": "U0BEN00002"},
	Groups:    map[string][]string{"sre": {"ana", "ben"}},
	ReadOnly:  []policy.Match{{Tools: []string{"get_*"}}},
	Deny:      []policy.Deny{{Match: policy.Match{Tools: []string{"scale"}, When: "args.replicas > 20"}, Reason: "The cluster has room for 20 replicas."}},
	Defaults:  policy.Terms{Channel: "C0APPROVE01"},
	Rules: []policy.Rule{
		{Name: "scaling", Match: policy.Match{Tools: []string{"scale"}}, Preview: previewOf("replicas")},
		{Name: "releases", Match: policy.Match{Tools: []string{"set_image"}}, Terms: bothApprovers, Preview: previewOf("image")},
		{Name: "data", Match: policy.Match{Tools: []string{"backup", "run_command"}}, Terms: bothApprovers},
	},
}

var bothApprovers = policy.Terms{Require: map[string]int{"sre": 2}}

func previewOf(field string) *policy.Preview {
	return &policy.Preview{Tool: "get_deployment", Args: "{'deployment': args.deployment}", From: "result." + field, To: "args." + field, Pin: "result." + field}
}

type deployment struct {
	Name      string `json:"name"`
	Replicas  int    `json:"replicas"`
	Image     string `json:"image"`
	LatencyMS int    `json:"p99_ms"`
	Backups   int    `json:"backups"`
	Flushes   int    `json:"flushes"`
}

// cluster is the pretend production. Checkout is slow because of a bad release, which more replicas only soften.
type cluster struct {
	mu          sync.Mutex
	deployments []deployment
}

func newCluster() *cluster {
	return &cluster{deployments: []deployment{
		{Name: "checkout", Replicas: 3, Image: slowImage}, {Name: "payments", Replicas: 2, Image: "shop/payments:1.9.3"}, {Name: "cache", Replicas: 1, Image: "shop/cache:7.2"},
	}}
}

func (c *cluster) state() []deployment {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := slices.Clone(c.deployments)
	for i, d := range all {
		if all[i].LatencyMS = 40 + 120/max(d.Replicas, 1); d.Image == slowImage {
			all[i].LatencyMS += 600 + 12000/max(d.Replicas, 1)
		}
	}
	return all
}

func (c *cluster) change(name string, apply func(*deployment)) (deployment, error) {
	i := slices.IndexFunc(c.state(), func(d deployment) bool { return d.Name == name })
	if i < 0 {
		return deployment{}, fmt.Errorf("deployment %q not found", name)
	}
	c.mu.Lock()
	apply(&c.deployments[i])
	c.mu.Unlock()
	return c.state()[i], nil
}

type target struct {
	Deployment string `json:"deployment"`
}

type scaleArgs struct {
	target
	Replicas int `json:"replicas" jsonschema:"How many pods to run"`
}

type imageArgs struct {
	target
	Image string `json:"image" jsonschema:"The container image, with its tag"`
}

type commandArgs struct {
	target
	Command string `json:"command" jsonschema:"A shell command"`
}

func clusterTool[A any](name, description string, run func(A) (deployment, error)) (tool.Tool, error) {
	schema, err := jsonschema.For[A](nil)
	if err != nil {
		return nil, err
	}
	schema.Properties["deployment"].Enum = []any{"checkout", "payments", "cache"}
	if replicas := schema.Properties["replicas"]; replicas != nil {
		replicas.Minimum = new(1.0)
	}
	return functiontool.New(functiontool.Config{Name: name, Description: description, InputSchema: schema},
		func(_ agent.Context, args A) (deployment, error) { return run(args) })
}

func (c *cluster) agent() (agent.Agent, error) {
	get, err1 := clusterTool("get_deployment", "Read a deployment.", func(a target) (deployment, error) {
		return c.change(a.Deployment, func(*deployment) {})
	})
	scale, err2 := clusterTool("scale", "Set a deployment's replicas.", func(a scaleArgs) (deployment, error) {
		return c.change(a.Deployment, func(d *deployment) { d.Replicas = a.Replicas })
	})
	setImage, err3 := clusterTool("set_image", "Roll a deployment to an image.", func(a imageArgs) (deployment, error) {
		return c.change(a.Deployment, func(d *deployment) { d.Image = a.Image })
	})
	backup, err4 := clusterTool("backup", "Save a copy of a deployment's data.", func(a target) (deployment, error) {
		return c.change(a.Deployment, func(d *deployment) { d.Backups++ })
	})
	runCommand, err5 := clusterTool("run_command", "Pretend to run a command in a deployment's pod. Only FLUSHDB has an effect.", func(a commandArgs) (deployment, error) {
		return c.change(a.Deployment, func(d *deployment) { d.Flushes += strings.Count(a.Command, "FLUSHDB") })
	})
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return nil, err
	}
	return llmagent.New(llmagent.Config{Name: "oncall", Model: scripted.Model(script), Tools: []tool.Tool{get, scale, setImage, backup, runCommand}})
}
