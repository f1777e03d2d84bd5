package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/mcptools"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

// This file holds `mastbot check`, which tries the configuration and all that it connects to. It prints a line that begins
// with ok, warn or FAIL for each finding, and goes on after a failure wherever it can. Start with checkup.run.

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check [--call TOOL JSON]", Short: "Check the configuration and all that it connects to",
		Long: `Check the configuration, then Slack, Redis, the model and the MCP servers, and list
each tool's class and rules. Each problem comes with its fix. It reads the same
environment as serve, posts nothing, calls no tool, and makes two requests to the model.`,
		Example: `  mastbot check --config mastbot.yaml
  mastbot check --config mastbot.yaml --call scale '{"namespace": "prod", "replicas": 9}'`,
		Args: cobra.MaximumNArgs(1),
	}
	path := configFlag(cmd, "mastbot.yaml")
	offline := cmd.Flags().Bool("offline", false, "check only the file")
	call := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if call.asked.Tool != "" { // --call only says what policy would do with one call, and skips the checks below
			argsJSON := "{}"
			if len(args) > 0 {
				argsJSON = args[0]
			}
			return call.run(cmd, *path, argsJSON)
		}
		for _, name := range callOnlyFlags {
			if cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s needs --call TOOL", name)
			}
		}
		if len(args) > 0 {
			return fmt.Errorf("%q needs --call before it, or --config if it is a file", args[0])
		}
		c := &checkup{out: cmd.OutOrStdout()}
		c.run(cmd.Context(), *path, *offline)
		if c.problems > 0 {
			return fmt.Errorf("%d to fix", c.problems)
		}
		return nil
	}
	return cmd
}

// checkup prints the findings of "mastbot check", and counts the problems.
type checkup struct {
	out      io.Writer
	problems int
	secrets  []string // the values to mask in a problem
}

// report prints the result of one check: ifOK if err is nil, and otherwise err as a problem.
func (c *checkup) report(subject, ifOK string, err error) {
	if err != nil {
		c.fail(subject, err)
		return
	}
	c.ok(subject, ifOK)
}

func (c *checkup) ok(subject, found string) {
	_, _ = fmt.Fprintf(c.out, "ok    %s: %s\n", subject, found)
}

// fail prints each line of err, masked, and counts it as a problem.
func (c *checkup) fail(subject string, err error) {
	for line := range strings.Lines(maskError(err, c.secrets).Error()) {
		c.problems++
		_, _ = fmt.Fprintf(c.out, "FAIL  %s: %s\n", subject, plaintext.SpellInvisible(strings.TrimSpace(line)))
	}
}

// warn prints each line of err as a warning, which does not count as a problem. It prints nothing for nil.
func (c *checkup) warn(subject string, err error) {
	if err == nil {
		return
	}
	for line := range strings.Lines(err.Error()) {
		_, _ = fmt.Fprintf(c.out, "warn  %s: %s\n", subject, plaintext.SpellInvisible(strings.TrimSpace(line)))
	}
}

// run makes every check in turn. With offline, it stops after those that need only the file at path.
func (c *checkup) run(ctx context.Context, path string, offline bool) {
	file, err := config.Load(path)
	if err != nil {
		c.fail("configuration", err)
		return
	}
	servers, secrets, err := file.Servers()
	c.secrets = secrets
	c.report("configuration", path, err)
	canStartServers := err == nil       // false if, for example, a variable that a server needs is not set
	rules, _ := policy.New(file.Policy) // Load has checked it
	faults, warnings := rules.Review(slices.Collect(maps.Keys(servers)))
	if faults != nil {
		c.fail("policy", file.Locate(faults))
	}
	c.warn("policy", file.Locate(warnings))
	c.warnOfNetworkVariables(servers)
	if offline {
		_, _ = fmt.Fprintln(c.out, "Tool names were not checked, since no server was started. `mastbot policy test` catches a misspelt rule, if a case calls the tool by its real name.")
		return
	}
	env, err := mastbot.FromEnv() // even with an error, env holds all that could be read
	if err != nil {
		c.fail("environment", err)
	}
	c.checkSlack(ctx, env.Slack, rules)
	c.checkRedis(ctx, env)
	if len(file.Policy.PersonalTokens) > 0 && env.URL == "" {
		c.warn("personal_tokens", errors.New("/mastbot connect gives none until MASTBOT_URL is set to the address at which people's agents reach the bot"))
	}
	c.secrets = append(c.secrets, env.Secrets...)
	c.checkIssuers(ctx, rules)
	var set *mcptools.Set // nil unless the servers have started
	if canStartServers {
		set, err = mcptools.Connect(ctx, servers, slog.New(slog.DiscardHandler))
		c.report("MCP servers", "["+strings.Join(slices.Sorted(maps.Keys(servers)), ", ")+"]", err)
	}
	if set != nil {
		// This also gives set the stored sign-ins, which the checks below need to list the tools of servers that require one.
		closeStore := c.checkSignIns(ctx, env, rules, set.Upstream())
		defer closeStore()
	}
	c.checkModel(ctx, file, set)
	if set != nil {
		defer set.Close()
		c.checkTools(file, set)
	}
}

// warnOfNetworkVariables warns of each server that runs as a command, and would not get this process's settings for proxies
// and certificates.
func (c *checkup) warnOfNetworkVariables(servers map[string]mcptools.Server) {
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		lacking := upstream.NetworkVariablesNotIn(servers[name].Env)
		if lacking != nil && servers[name].Command != "" {
			c.warn("MCP server "+name, fmt.Errorf("it does not get %s; if it needs one, add it under env, as in %s: ${%[2]s}",
				strings.Join(lacking, ", "), lacking[0]))
		}
	}
}

// checkModel tries the hosted agent's model, if there is one. set is nil if the servers did not start.
func (c *checkup) checkModel(ctx context.Context, file *config.File, set *mcptools.Set) {
	if file.Model == "" {
		c.ok("model", "none is needed, since there is no agent")
		return
	}
	answeredBy, err := tryModel(ctx, file, set)
	if errors.Is(err, errNoCall) {
		c.warn("model", fmt.Errorf("%s %w", answeredBy, err))
		return
	}
	c.report("model", answeredBy+" answers, takes the tools, and calls one", err)
}

// checkSlack checks the bot's tokens and scopes, and each channel, approver and user group that the policy names.
func (c *checkup) checkSlack(ctx context.Context, credentials slackui.Credentials, rules *policy.Policy) {
	client, err := slackui.Connect(ctx, credentials)
	if err != nil {
		c.fail("Slack", err)
		return
	}
	defer client.Close()
	c.ok("Slack", client.Identity())
	if client.UsesSocket() {
		c.report("Socket Mode", "the app token works", client.CheckAppToken(ctx))
	}
	c.checkScopes(ctx, client, rules)
	for _, channel := range rules.Channels() {
		err := client.CheckChannel(ctx, channel)
		c.report("channel "+channel, "the bot can post there", err)
		if err == nil {
			c.warn("channel "+channel, absentees(ctx, client, rules, channel))
		}
	}
	for _, approver := range rules.Approvers() {
		member, err := client.Member(ctx, approver.SlackID)
		if member.WhyBarred != "" {
			err = fmt.Errorf("%s is %s, and can neither ask nor approve; correct the ID or remove them", approver.SlackID, member.WhyBarred)
		}
		c.report("approver "+approver.Name, approver.SlackID+" is a full member", err)
	}
	for _, group := range rules.UserGroups() {
		members, err := client.GroupMembers(ctx, group)
		if err == nil && len(members) == 0 {
			err = errors.New("it is empty or does not exist; add members, or correct the ID")
		}
		c.report("user group "+group, fmt.Sprintf("%d in it", len(members)), err)
	}
}

// checkScopes reports the Slack scopes that the app lacks. An optional one is only a warning.
func (c *checkup) checkScopes(ctx context.Context, client *slackui.Client, rules *policy.Policy) {
	var missing []error
	for _, scope := range client.MissingScopes() {
		err := fmt.Errorf("%s is missing, and is needed to %s; add it under OAuth & Permissions, and reinstall the app",
			scope, slackui.Scopes()[scope])
		switch {
		case slackui.Optional(scope):
			c.warn("scopes", err)
		case scope == "usergroups:read" && len(rules.UserGroups()) == 0: // this policy has no use for it
		default:
			missing = append(missing, err)
		}
	}
	if rules.PersonalIssuers() != nil {
		// The lookup only tests the scope. An address that nobody has is no error.
		if _, err := client.UserWithAddress(ctx, "nobody@example.com"); err != nil {
			missing = append(missing,
				fmt.Errorf("%s is needed to find people by the address in their JWT, and Slack said: %w", slackui.EmailScope, err))
		}
	}
	c.report("scopes", "none that is required is missing", errors.Join(missing...))
}

// absentees returns an error that names those who may vote on a channel's cards but are not in it, or nil if all are.
func absentees(ctx context.Context, client *slackui.Client, rules *policy.Policy, channel string) error {
	inside, err := client.ChannelMembers(ctx, channel)
	if err != nil {
		return fmt.Errorf("cannot tell who is in it: %w", err)
	}
	var absent []string
	for _, id := range rules.Voters(channel) {
		users := []string{id}
		if slackid.IsUserGroup(id) {
			users, _ = client.GroupMembers(ctx, id) // a group that cannot be read has a line of its own
		}
		for _, user := range users {
			if !slices.Contains(inside, user) {
				absent = append(absent, cmp.Or(rules.ApproverName([]string{user}), user))
			}
		}
	}
	if absent == nil {
		return nil
	}
	slices.Sort(absent)
	return fmt.Errorf("not in it: %s; they get a direct message for each card, and cannot open it if the channel is private, so invite them",
		strings.Join(slices.Compact(absent), ", "))
}

// checkRedis checks that the store opens, that it would keep a verdict through a crash, and that it is ready for commits.
func (c *checkup) checkRedis(ctx context.Context, env mastbot.Config) {
	s, err := store.Open(ctx, env.Redis)
	if err != nil {
		c.fail("Redis", err)
		return
	}
	defer func() { _ = s.Close() }()
	found := "durable"
	err = s.CheckDurable(ctx)
	if err != nil && env.Volatile {
		// The error ends with advice on how to accept the risk, which the operator has already done.
		waived, _, _ := strings.Cut(err.Error(), ". To accept")
		c.warn("Redis", errors.New(waived))
		found = "it could lose a verdict, which MASTBOT_REDIS_VOLATILE accepts"
		err = nil
	}
	unready := s.Ready(ctx)
	if errors.Is(unready, work.ErrUnconfirmed) {
		unready = fmt.Errorf("%w; bring the replicas back, or correct MASTBOT_REDIS_REPLICAS", unready)
	}
	c.report("Redis", found, errors.Join(err, unready))
}

// checkTools compares the policy with the tools that the servers offer, and prints each tool's class and rules.
func (c *checkup) checkTools(file *config.File, set *mcptools.Set) {
	file.Policy.Hinted = set.ReadOnly
	rules, _ := policy.New(file.Policy) // compiled again, now with the servers' read-only hints
	tools, _ := set.Tools(nil)          // with no context, these are the tools that everyone has
	arguments := map[string][]string{}
	for _, t := range tools {
		arguments[t.Name()] = argumentNames(t)
	}
	names := slices.Sorted(maps.Keys(arguments))
	c.warn("MCP servers", set.Unmatched()) // the patterns in a server's configured tools that match none of those it offers
	unknownTools := rules.CheckToolsSoFar(names, set.Upstream().MayYetOffer)
	c.report("policy", "every tool that it denies or has a rule for exists", file.Locate(unknownTools))
	c.warn("policy", file.Locate(rules.Warnings(arguments)))
	table := newTable(c.out)
	_, _ = fmt.Fprintln(table, "\nTOOL\tCLASS\tRULES")
	for _, name := range names {
		class, applying := rules.Describe(name)
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", plaintext.SpellInvisible(name), class, strings.Join(applying, ", "))
	}
	_ = table.Flush()
}

func argumentNames(t tool.Tool) (names []string) {
	for _, property := range schema.Parse(tree.SchemaOf(t)).Properties() {
		names = append(names, property.Name)
	}
	return names
}
