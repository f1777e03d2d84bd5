package window

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func turn(n int, result string) []*genai.Content {
	return []*genai.Content{
		genai.NewContentFromText(fmt.Sprint("question ", n), genai.RoleUser),
		{Role: genai.RoleModel, Parts: []*genai.Part{{FunctionCall: &genai.FunctionCall{Name: "get"}, ThoughtSignature: []byte("signed")}}},
		genai.NewContentFromFunctionResponse("get", jsonval.Object{"output": result, "approval": jsonval.Object{"approved_by": "ana"}}, genai.RoleUser),
	}
}

func fitted(history []*genai.Content, tokens int) []*genai.Content {
	req := &model.LLMRequest{Contents: history}
	Fit(req, tokens, false)
	return req.Contents
}

func TestARequestUsuallyBeginsAsTheOneBeforeDid(t *testing.T) {
	var history, before []*genai.Content
	changed := 0
	for n := range 400 {
		history = append(history, turn(n, strings.Repeat("x", 5000))...)
		now := fitted(history, 100_000)
		if len(now) < len(before) || jsonval.Compact(now[:len(before)]) != jsonval.Compact(before) {
			changed++
		}
		before = now
	}
	text := jsonval.Compact(before)
	if changed > 40 || !strings.Contains(text, droppedNote) || strings.Count(text, "approved_by") != strings.Count(text, "question") {
		t.Fatalf("the beginning changed %d times, and is now %.600s", changed, text)
	}
}

func TestAnyHistoryFitsAndKeepsItsLastTurn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var history []*genai.Content
		turns, tokens := 1+random.IntN(30), 2000+random.IntN(20_000)
		for n := range turns {
			history = append(history, turn(n, strings.Repeat("é", random.IntN(1<<random.IntN(16))))...)
		}
		stored := jsonval.Compact(history)
		got := fitted(history, tokens)
		text := jsonval.Compact(got)
		if len(text) > tokens*bytesPerToken || len(got)%3 != 0 || !strings.Contains(text, fmt.Sprint("question ", turns-1)) || jsonval.Compact(history) != stored {
			t.Fatalf("%d turns in %d tokens gave %d contents of %d bytes", turns, tokens, len(got), len(text))
		}
	}
}
