package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/store"
)

// This file holds `mastbot store`, and the wrappers through which other commands open the store.

// needsStore ends the one-line help of a command that opens the store itself, and does not go through a running bot.
const needsStore = " (needs REDIS_URL, and MASTBOT_KEY if sealed)"

// database is the store at REDIS_URL.
type database struct {
	*store.Store
	// name is what messages call the database.
	name string
	// errUnused is nil if a bot has used the database. Otherwise it is an error to show, since REDIS_URL may be wrong.
	errUnused error
}

// withDatabase makes a command's RunE, which opens the store at REDIS_URL, calls run, and closes the store. It is for run
// to decide what to do if no bot has used the database.
func withDatabase(run func(cmd *cobra.Command, args []string, db database) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		env, err := mastbot.FromEnv()
		if err != nil {
			return err
		}
		s, err := store.Open(cmd.Context(), env.Redis)
		if err != nil {
			return err
		}
		defer func() { _ = s.Close() }()
		used, err := s.Used(cmd.Context())
		if err != nil {
			return err
		}
		db := database{Store: s, name: env.Redis.Describe()}
		if !used {
			db.errUnused = fmt.Errorf("no bot has used %s; check that REDIS_URL is the bot's", db.name)
		}
		return run(cmd, args, db)
	}
}

// withStore is withDatabase for a command that only warns of an unused database.
func withStore(run func(cmd *cobra.Command, args []string, s *store.Store) error) func(*cobra.Command, []string) error {
	return withDatabase(func(cmd *cobra.Command, args []string, db database) error {
		if db.errUnused != nil {
			cmd.PrintErrln("mastbot: warning:", db.errUnused)
		}
		return run(cmd, args, db.Store)
	})
}

func storeCommand() *cobra.Command {
	seal := &cobra.Command{
		Use: "seal", Short: "Seal the store with MASTBOT_KEY, or change its key", Args: exactArgs(0), RunE: sealStore,
		Long: `Encrypt all that is in Redis with MASTBOT_KEY. To change the key, put the one in use
in MASTBOT_OLD_KEY. Stop every replica first. Open cards stay open.`,
	}
	release := &cobra.Command{
		Use: "release", Short: "Let another Slack app's bot take over the store", Args: exactArgs(0),
		RunE: withStore(func(cmd *cobra.Command, _ []string, s *store.Store) error {
			if err := s.Disown(cmd.Context()); err != nil {
				return err
			}
			cmd.Println("The next bot that starts on this store will own it.")
			return nil
		}),
	}
	return commandGroup("store", "Look after the data in Redis"+needsStore, seal, release)
}

func sealStore(cmd *cobra.Command, _ []string) error {
	env, err := mastbot.FromEnv()
	if err != nil {
		return err
	}
	oldKey, err := environ.ValueOrFile("MASTBOT_OLD_KEY")
	if err != nil {
		return err
	}
	done, err := store.Seal(cmd.Context(), env.Redis, oldKey)
	if err != nil {
		return err
	}
	cmd.Printf("Sealed %d values. Redis's files and backups keep the earlier ones until they are rewritten: run BGREWRITEAOF and BGSAVE.\n", done.Values)
	if done.Refused != nil {
		// A Redis key is listed once for each such value in it, and its repeats are next to one another.
		redisKeys := strings.Join(slices.Compact(done.Refused), ", ")
		return fmt.Errorf("these hold values that the old key did not seal, which stay unreadable: %s", plaintext.SpellInvisible(redisKeys))
	}
	return nil
}
