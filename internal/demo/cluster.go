package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"

	"github.com/mastbot/mastbot/internal/standin/scripted"
	"github.com/mastbot/mastbot/mcptools"
	"github.com/mastbot/mastbot/policy"
)

// This file is the world of the scripted demo: a pretend cluster of three deployments, the tools that change it, and the
// policy for those tools. The scripted agent has the tools as Go functions. An MCP server offers the same ones, so that a
// visitor's own agent can call them through the gateway.

// The two releases of checkout. The incident begins with the slow one.
const (
	slowImage = "shop/checkout:2.4.1"
	goodImage = "shop/checkout:2.4.0"
)

var scriptedPolicy = policy.Config{
	Approvers: map[string]string{"ana": "U0ANA00001", "ben": "U0BEN00002"},
	// A visitor's own hooks and scripts may ask about any tool.
	CallerTools:  []string{"*"},
	Groups:       map[string][]string{"sre": {"ana", "ben"}},
	ReadOnly:     []policy.Match{{Tools: []string{"get_*"}}},
	LeaveToAgent: []policy.Match{{When: "call_effect in ['read', 'local']"}},
	Deny: []policy.Deny{{
		Match:  policy.Match{Tools: []string{"scale"}, When: "args.replicas > 20"},
		Reason: "The cluster has room for 20 replicas.",
	}},
	Defaults: policy.Terms{Channel: "C0APPROVE01"},
	Rules: []policy.Rule{
		{
			Name:      "scaling",
			Match:     policy.Match{Tools: []string{"scale"}},
			Preview:   previewOf("replicas"),
			Postcheck: isFast,
			Undo:      undoOf("scale", "replicas"),
		},
		{
			Name:      "releases",
			Match:     policy.Match{Tools: []string{"set_image"}},
			Terms:     bothApprovers,
			Preview:   previewOf("image"),
			Postcheck: isFast,
			Undo:      undoOf("set_image", "image"),
		},
		{Name: "data", Match: policy.Match{Tools: []string{"backup", "run_command"}}, Terms: bothApprovers},
	},
}

var bothApprovers = policy.Terms{Require: map[string]int{"sre": 2}}

// previewOf makes a card show one field of a deployment as it is now, and as the call would set it. It also pins the field.
// The expressions here and below are CEL, in which args is the call's arguments, and result is what get_deployment returned.
func previewOf(field string) *policy.Preview {
	return &policy.Preview{
		Tool: "get_deployment",
		Args: "{'deployment': args.deployment}",
		From: "result." + field,
		To:   "args." + field,
		Pin:  "result." + field,
	}
}

// isFast is the postcheck that passes once a deployment's latency is below 500 ms.
var isFast = &policy.Postcheck{
	Tool:   "get_deployment",
	Args:   "{'deployment': args.deployment}",
	Until:  "result.p99_ms < 500",
	Show:   "{'p99_ms': result.p99_ms}",
	Within: 2 * time.Second,
}

// undoOf makes an Undo that calls the tool again, with the value that the field had before. In CEL, before is
// the preview's result, so the rule needs a preview too.
func undoOf(tool, field string) *policy.Undo {
	return &policy.Undo{Tool: tool, Args: fmt.Sprintf("{'deployment': args.deployment, '%s': before.%[1]s}", field)}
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
		{Name: "checkout", Replicas: 3, Image: slowImage},
		{Name: "payments", Replicas: 2, Image: "shop/payments:1.9.3"},
		{Name: "cache", Replicas: 1, Image: "shop/cache:7.2"},
	}}
}

// state returns a copy of the deployments, with each one's latency worked out.
func (c *cluster) state() []deployment {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := slices.Clone(c.deployments)
	for i, d := range all {
		all[i].LatencyMS = 40 + 120/max(d.Replicas, 1)
		if d.Image == slowImage {
			all[i].LatencyMS += 600 + 12000/max(d.Replicas, 1)
		}
	}
	return all
}

// change applies a function to the named deployment under the lock, and returns the deployment afterwards.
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

// clusterTool returns a tool for the scripted agent, and also adds the same tool to server. A is its arguments.
func clusterTool[A any](server *mcp.Server, name, description string, run func(A) (deployment, error)) (tool.Tool, error) {
	schema, err := jsonschema.For[A](nil)
	if err != nil {
		return nil, err
	}
	schema.Properties["deployment"].Enum = []any{"checkout", "payments", "cache"}
	if replicas := schema.Properties["replicas"]; replicas != nil {
		replicas.Minimum = new(1.0)
	}
	mcp.AddTool(server, &mcp.Tool{Name: name, Description: description, InputSchema: schema},
		func(_ context.Context, _ *mcp.CallToolRequest, args A) (*mcp.CallToolResult, deployment, error) {
			d, err := run(args)
			return nil, d, err
		})
	return functiontool.New(functiontool.Config{Name: name, Description: description, InputSchema: schema},
		func(_ agent.Context, args A) (deployment, error) { return run(args) })
}

// start serves the cluster's MCP server on loopback, until stop is called. It sets the Agent, the Policy and the Servers
// of o to those of the scripted demo.
func (c *cluster) start(ctx context.Context, o *Options) (stop func(), err error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "cluster"}, &mcp.ServerOptions{
		Instructions: "This is a pretend cluster, with the deployments checkout, payments and cache.",
	})
	o.Agent, err = c.agent(server)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	web := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = web.Serve(listener) }()
	o.Policy = scriptedPolicy
	o.Servers, err = mcptools.Connect(ctx, map[string]mcptools.Server{"cluster": {URL: "http://" + listener.Addr().String()}}, Log)
	if err != nil {
		return nil, errors.Join(err, web.Close())
	}
	return func() {
		o.Servers.Close()
		_ = web.Close()
	}, nil
}

// agent returns the scripted agent, and adds the same tools to server.
func (c *cluster) agent(server *mcp.Server) (agent.Agent, error) {
	get, err1 := clusterTool(server, "get_deployment", "Read a deployment.", func(a target) (deployment, error) {
		return c.change(a.Deployment, func(*deployment) {}) // changes nothing, and so only reads
	})
	scale, err2 := clusterTool(server, "scale", "Set a deployment's replicas.", func(a scaleArgs) (deployment, error) {
		return c.change(a.Deployment, func(d *deployment) { d.Replicas = a.Replicas })
	})
	setImage, err3 := clusterTool(server, "set_image", "Roll a deployment to an image.", func(a imageArgs) (deployment, error) {
		return c.change(a.Deployment, func(d *deployment) { d.Image = a.Image })
	})
	backup, err4 := clusterTool(server, "backup", "Save a copy of a deployment's data.", func(a target) (deployment, error) {
		return c.change(a.Deployment, func(d *deployment) { d.Backups++ })
	})
	const aboutRunCommand = "Pretend to run a command in a deployment's pod. Only FLUSHDB has an effect."
	runCommand, err5 := clusterTool(server, "run_command", aboutRunCommand, func(a commandArgs) (deployment, error) {
		return c.change(a.Deployment, func(d *deployment) { d.Flushes += strings.Count(a.Command, "FLUSHDB") })
	})
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return nil, err
	}
	return llmagent.New(llmagent.Config{
		Name:  "oncall",
		Model: scripted.Model(nextScriptedAnswer),
		Tools: []tool.Tool{get, scale, setImage, backup, runCommand},
	})
}
