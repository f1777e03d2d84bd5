package gate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/plaintext"
)

const (
	maxResultBytes = 256 << 10
	maxErrorLength = 16 << 10
)

// afterTool bounds the result of a call that ADK ran.
func afterTool(ctx agent.Context, t tool.Tool, _, result map[string]any, err error) (map[string]any, error) {
	switch {
	case ctx.ToolConfirmation() != nil || isHandOff(t):
	case err != nil && len(err.Error()) > maxResultBytes:
		return map[string]any{"error": plaintext.Clip(err.Error(), maxErrorLength), "truncated": "The error was cut."}, nil
	case err != nil:
	case result == nil && t.IsLongRunning():
		return map[string]any{"status": "started"}, nil // ADK reruns a long-running tool that has no result
	default:
		if result, cut := bounded(result); cut {
			return result, nil
		}
	}
	return nil, nil
}

// bounded returns a result in JSON's types, cut to the limit. The cut keeps the
// structure, so that masking can still find secrets by their keys.
func bounded(result map[string]any) (_ approval.Args, cut bool) {
	text := jsonval.Compact(result)
	plain, err := decode[approval.Args](text)
	if err != nil {
		plain = approval.Args{}
	}
	if len(text) <= maxResultBytes {
		return plain, false
	}
	budget := maxResultBytes - 1024
	plain, _ = trim(plain, &budget).(approval.Args)
	plain["truncated"] = fmt.Sprintf("The result was %d bytes and was cut to 256 KiB.", len(text))
	return plain, true
}

func trim(value any, budget *int) any {
	switch v := value.(type) {
	case string:
		for size := len(jsonval.Compact(v)); size > *budget && v != ""; size = len(jsonval.Compact(v)) {
			v = strings.ToValidUTF8(v[:len(v)*max(*budget, 0)/(size+1)], "")
		}
		value = v
	case []any:
		kept := []any{}
		for *budget -= 2; len(kept) < len(v) && *budget > 0; *budget-- {
			kept = append(kept, trim(v[len(kept)], budget))
		}
		return kept
	case approval.Args:
		kept := approval.Args{}
		*budget -= 2
		// Small members first: they tend to say what the large ones are.
		sizes := map[string]int{}
		for key, child := range v {
			sizes[key] = len(jsonval.Compact(child))
		}
		for _, key := range slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(v))), func(a, b string) int { return sizes[a] - sizes[b] }) {
			if *budget -= len(key) + 4; *budget > 0 {
				kept[key] = trim(v[key], budget)
			}
		}
		return kept
	}
	*budget -= len(jsonval.Compact(value))
	return value
}
