package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/client"
	"github.com/mastbot/mastbot/internal/callers/wire"
)

// This file holds the demo's two pretend callers, a coding agent and a bulk job. A button on the demo's web page starts
// each one. They ask through the bot's HTTP API as a real caller would, but they run nothing. Each leaves a goroutine
// waiting for the verdict, so its ctx must last as long as the demo.

// pretendCaller is the name under which the demo's coding agent and its bulk job ask.
const pretendCaller = "bens-laptop"

// pretendManifest is the file that the coding agent wants to apply. Its made-up password shows that cards mask secrets.
const pretendManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  template:
    spec:
      containers:
        - name: checkout
          image: shop/checkout:2.4.2
          env:
            - {name: DB_PASSWORD, value: MadeUp4vR8nT2xL}
`

// askAsCodingAgent sends the request that a coding agent's hook would send before a deploy. It does not wait for the verdict.
func askAsCodingAgent(ctx context.Context, bot client.Client) error {
	bot.Origin = approval.FromHook
	var answer wire.Answer
	err := bot.Do(ctx, http.MethodPost, "/requests", wire.Question{
		Key:   rand.Text(),
		Tool:  "Bash",
		Args:  approval.Args{"command": "npm test && kubectl apply -f deploy.yaml"},
		Dir:   "/home/ben/checkout",
		Place: approval.Place{"host": pretendCaller, "repo": "example.com/shop/checkout", "branch": "fix-timeouts", "kube_context": "prod-eu"},
		Files: []approval.File{{Name: "deploy.yaml", Text: pretendManifest}},
	}, &answer)
	if err == nil && answer.ID == "" { // nothing was parked, as when the policy denies it
		return errors.New(answer.Reason)
	}
	go pretendToRun(ctx, bot, answer.ID)
	return err
}

// askAsBulkJob proposes a plan of 30 steps, one of which a careful reader would leave out.
func askAsBulkJob(ctx context.Context, bot client.Client) error {
	plan := wire.Plan{Key: rand.Text(), Reason: "These previews belong to pull requests that were merged over a week ago."}
	for i := range 30 {
		args := approval.Args{"name": fmt.Sprint("pr-", 401+3*i), "cluster": "staging", "keep_volumes": false}
		if i == 18 { // the odd one out, which is not on staging
			args["cluster"] = "prod-eu"
		}
		plan.Steps = append(plan.Steps, wire.Step{Tool: "delete_preview", Args: args})
	}
	var answer wire.PlanAnswer
	err := bot.Do(ctx, http.MethodPost, "/plans", plan, &answer)
	if err == nil && answer.Requests == nil { // nothing was parked, as when the policy denies it
		return errors.New(answer.Reason)
	}
	go pretendToRun(ctx, bot, answer.Requests...)
	return err
}

// pretendToRun waits for each request in turn. It claims those that are approved, and reports that they succeeded.
func pretendToRun(ctx context.Context, bot client.Client, ids ...string) {
	for _, id := range ids {
		path := "/requests/" + id
		request := wire.Request{State: approval.Pending}
		for request.State == approval.Pending {
			if err := bot.Do(ctx, http.MethodGet, path+"?wait=30s", nil, &request); err != nil {
				return
			}
		}
		nonce := rand.Text()
		if err := bot.Do(ctx, http.MethodPost, path+"/claim", wire.Claim{Nonce: nonce}, new(wire.Permission)); err != nil {
			continue // as when it was not approved
		}
		_ = bot.Do(ctx, http.MethodPost, path+"/result", wire.Result{Nonce: nonce, State: approval.Succeeded}, new(wire.Request))
	}
}
