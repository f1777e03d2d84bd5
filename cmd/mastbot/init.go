package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/internal/config/setup"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/slackid"
	manifests "github.com/mastbot/mastbot/manifests/slack"
	"github.com/mastbot/mastbot/models"
	"github.com/mastbot/mastbot/slackui"
)

// initOptions holds the flags of `mastbot init`, and the draft of mastbot.yaml that it builds from them.
type initOptions struct {
	from, channel string
	approvers     []string
	export        bool
	draft         setup.Draft
}

func initCommand() *cobra.Command {
	o := &initOptions{draft: setup.Draft{Approvers: map[string]string{}}}
	cmd := &cobra.Command{
		Use: "init", Short: "Write a first mastbot.yaml, from your .mcp.json", Args: exactArgs(0),
		Long: `Write a configuration in which every tool needs approval. It starts each MCP server once, to list its tools.
It never overwrites a file, and writes no secret. With SLACK_BOT_TOKEN set, it looks up @handles and #channels.`,
		Example: "  mastbot init --approver @ana --approver @oncall --channel '#approvals'",
	}
	path := configFlag(cmd, "mastbot.yaml")
	cmd.Flags().StringVar(&o.from, "from", ".mcp.json", "the `FILE` that names your MCP servers")
	cmd.Flags().StringSliceVar(&o.approvers, "approver", nil, "`WHO` may approve: @handle of a person or a user group, a member ID, or name=ID")
	cmd.Flags().StringVar(&o.channel, "channel", "", "`WHERE` cards go: #name, or a channel's ID")
	cmd.Flags().StringVar(&o.draft.Provider, "provider", models.Gemini, "gemini, openai or anthropic")
	cmd.Flags().StringVar(&o.draft.Model, "model", "",
		"the hosted agent's model (default: "+defaultModel+" if GEMINI_API_KEY is set, and otherwise no agent)")
	cmd.Flags().BoolVar(&o.export, "export", false, "write nothing, and print the secrets that init leaves out, as lines for a shell to eval")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if o.export {
			return o.printExports(cmd)
		}
		printSlackAppLink(cmd)
		if _, err := os.Lstat(*path); err == nil {
			return fmt.Errorf("%s exists, and is left as it is; name another with --config", *path)
		}
		if err := o.fill(cmd); err != nil {
			return err
		}
		if err := writeNew(*path, o.draft.String()); err != nil {
			return err
		}
		o.printNextSteps(cmd, *path)
		return nil
	}
	return cmd
}

// printSlackAppLink prints a link that creates the Slack app, and the app's manifest.
func printSlackAppLink(cmd *cobra.Command) {
	escaped := strings.ReplaceAll(url.QueryEscape(manifests.SocketMode), "+", "%20")
	cmd.Printf("If you have no Slack app for mastbot yet, this link creates it:\nhttps://api.slack.com/apps?new_app=1&manifest_yaml=%s\n\n",
		escaped)
	cmd.Printf("If the link opens an empty editor, choose \"From a manifest\" and paste this:\n\n%s\n", manifests.SocketMode)
}

const defaultModel = "gemini-3.8-flash"

// fill completes the draft from the flags, the .mcp.json, Slack and the servers' tools.
func (o *initOptions) fill(cmd *cobra.Command) error {
	if len(o.approvers) == 0 || o.channel == "" {
		return errors.New("nothing was written; say who approves and where, as in: mastbot init --approver @ana --channel '#approvals'")
	}
	d := &o.draft
	if key, _ := environ.ValueOrFile("GEMINI_API_KEY"); key != "" && d.Provider == models.Gemini {
		d.Model = cmp.Or(d.Model, defaultModel)
	} else if d.Model == "" && cmd.Flags().Changed("provider") {
		return errors.New("--provider needs --model")
	}
	err := d.ReadServers(o.from)
	if errors.Is(err, fs.ErrNotExist) && !cmd.Flags().Changed("from") {
		d.Notes = append(d.Notes, "There is no .mcp.json here, so add your MCP servers under mcp_servers.")
	} else if err != nil {
		return err
	}
	if err := o.findPeople(cmd.Context()); err != nil {
		return err
	}
	return d.Survey(cmd.Context()) // which starts each server, to list its tools
}

// findPeople fills in the approvers and the channel, and asks Slack only if some are given by name.
func (o *initOptions) findPeople(ctx context.Context) error {
	var handles []string
	for _, who := range o.approvers {
		// who is @handle, name=ID, or a bare ID, which then serves as the name too.
		name, id, named := strings.Cut(strings.TrimSpace(who), "=")
		if handle, isHandle := strings.CutPrefix(name, "@"); isHandle && !named {
			handles = append(handles, handle)
		} else {
			o.draft.AddApprover(strings.ToLower(name), cmp.Or(id, name))
		}
	}
	o.draft.Channel = o.channel
	if handles == nil && slackid.IsChannel(o.channel) {
		return nil
	}
	env, err := mastbot.FromEnv()
	if err != nil {
		return err
	}
	env.Slack.SigningSecret = "unused" // connecting demands this or an app token, though init receives no events
	client, err := slackui.ConnectForLookups(ctx, env.Slack)
	if err != nil {
		return fmt.Errorf("cannot look up names, so give IDs, or mend this: %w", err)
	}
	defer client.Close()
	found, err := client.PeopleNamed(ctx, handles...)
	for _, person := range found {
		o.draft.AddApprover(person.Name, person.SlackID)
	}
	if err != nil {
		return err
	}
	if !slackid.IsChannel(o.channel) {
		o.draft.Channel, err = client.ChannelNamed(ctx, strings.TrimPrefix(o.channel, "#"))
	}
	return err
}

// writeNew creates a file, and fails if it exists.
func writeNew(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = io.WriteString(file, text)
	return errors.Join(err, file.Close())
}

func (o *initOptions) printNextSteps(cmd *cobra.Command, path string) {
	d := o.draft
	approvers := strings.Join(slices.Sorted(maps.Keys(d.Approvers)), ", ")
	cmd.Printf("Wrote %s. Its approvers are %s.\n", path, plaintext.SpellInvisible(approvers))
	for _, note := range d.Notes {
		cmd.Println(plaintext.SpellInvisible(note))
	}
	if len(d.VariableSources) > 0 {
		cmd.Printf("No secret was copied from %s, so %s needs these variables:\n", o.from, path)
	}
	for _, variable := range slices.Sorted(maps.Keys(d.VariableSources)) {
		cmd.Printf("  %s, from %s\n", variable, plaintext.SpellInvisible(d.VariableSources[variable]))
	}
	if len(d.SecretValues) > 0 {
		cmd.Printf("This exports those that are written out there: eval \"$(mastbot init --export%s)\"\n", flagFor(cmd, "from"))
		cmd.Printf("Keep their values somewhere safe before you change %s, which may hold your only copy.\n", o.from)
	}
	if len(d.Servers) > 0 {
		cmd.Printf("When you connect an agent to mastbot, take these servers out of %s, or it can call them without approval.\n", o.from)
	}
	if d.Model == "" {
		cmd.Println("It hosts no agent. Set MASTBOT_URL, and each approver can connect their own with /mastbot connect.")
	}
	cmd.Println("For a new Redis, `export MASTBOT_KEY=$(openssl rand -hex 32)` first, and keep that key. It seals the store, and signs the audit log.")
	cmd.Printf("Next, run `mastbot check%s`, and then `mastbot serve%[1]s`.\n", flagFor(cmd, "config"))
	cmd.Printf("To try it first without Slack or Redis, run `mastbot demo --config %s`.\n", shellWord(path))
}

// flagFor repeats a flag that was given, for a command line to paste. It is "" for one that was not.
func flagFor(cmd *cobra.Command, name string) string {
	flag := cmd.Flag(name)
	if !flag.Changed {
		return ""
	}
	return " --" + name + " " + shellWord(flag.Value.String())
}

// shellWord quotes one of the command's arguments, if a shell needs that.
func shellWord(argument string) string {
	word, _ := syntax.Quote(argument, syntax.LangBash) // only a NUL cannot be quoted, and no argument holds one
	return word
}

// printExports prints a line that sets each variable which stands for a secret of the .mcp.json.
func (o *initOptions) printExports(cmd *cobra.Command) error {
	if err := o.draft.ReadServers(o.from); err != nil {
		return err
	}
	if len(o.draft.SecretValues) == 0 {
		cmd.PrintErrf("mastbot: %s spells out no secret, so there is nothing to export\n", o.from)
	}
	for _, variable := range slices.Sorted(maps.Keys(o.draft.SecretValues)) {
		value, err := syntax.Quote(o.draft.SecretValues[variable], syntax.LangBash)
		if err != nil {
			return fmt.Errorf("%s cannot be put in a variable: %w", o.draft.VariableSources[variable], err)
		}
		cmd.Printf("export %s=%s\n", variable, value)
	}
	return nil
}
