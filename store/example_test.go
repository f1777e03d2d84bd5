package store_test

import (
	"context"
	"fmt"
	"log"

	"google.golang.org/adk/v2/session"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/standin/embedded"
	"github.com/mastbot/mastbot/store"
)

// The store alone, as the SessionService of any ADK runner.
func Example() {
	redisURL, stop, _ := embedded.Start() // use your own, such as redis://127.0.0.1:6379
	defer stop()

	ctx := context.Background()
	sessions, err := store.Open(ctx, store.Options{URL: redisURL})
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = sessions.Close() }()

	created, _ := sessions.Create(ctx, &session.CreateRequest{AppName: "ops", UserID: "ana", SessionID: "incident-7"})
	event := session.NewEvent(ctx, "first")
	event.Author, event.Content = "user", genai.NewContentFromText("Checkout is slow.", genai.RoleUser)
	_ = sessions.AppendEvent(ctx, created.Session, event)

	loaded, _ := sessions.Get(ctx, &session.GetRequest{AppName: "ops", UserID: "ana", SessionID: "incident-7"})
	fmt.Println(loaded.Session.Events().At(0).Content.Parts[0].Text)
	// Output: Checkout is slow.
}
