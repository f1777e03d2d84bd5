// Package window keeps a model's request within a number of tokens, which it estimates from sizes in bytes. It
// never changes the session's stored events. Start at [Fit].
//
// It cuts in large steps, so that a request usually begins as the one before did, and providers' caches hold.
package window

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

const (
	// bytesPerToken is low for prose, and about right for JSON and logs.
	bytesPerToken = 3
	// keptBytes is the size of the largest top-level value that an old result keeps. A verdict fits.
	keptBytes   = 700
	partBytes   = 80   // what a part takes beyond its own text
	leastRoom   = 2000 // bytes for the contents, however large the instruction and tools are
	droppedNote = "(The beginning of this conversation was left out, to fit your context.)"
)

// Fit replaces the contents of a request that is too long. It first replaces old results with stubs, then
// drops the oldest turns, and last cuts what is new. Each cut leaves a note for the agent. Set headless if
// earlier turns are missing from req already, so that the agent is told of that too.
//
// If Fit drops turns, it returns the content that now comes first, and otherwise nil.
func Fit(req *model.LLMRequest, tokens int, headless bool) (first *genai.Content) {
	room := tokens * bytesPerToken
	if req.Config != nil {
		room -= len(jsonval.Compact(req.Config.SystemInstruction)) + toolsSize(req.Config.Tools)
	}
	room = max(room, leastRoom)
	h := history{contents: slices.Clone(req.Contents)}
	for _, content := range h.contents {
		h.sizes = append(h.sizes, contentSize(content))
	}
	if h.size() > room {
		h.reduceTo(room)
	}
	if h.first > 0 {
		first = req.Contents[h.first]
	}
	req.Contents = h.contents[h.first:]
	if (h.first > 0 || headless) && len(req.Contents) > 0 {
		req.Contents[0] = &genai.Content{Role: genai.RoleUser, Parts: append([]*genai.Part{{Text: droppedNote}}, req.Contents[0].Parts...)}
	}
	return first
}

// reduceTo shortens and drops contents until they take at most room bytes, or nothing more can be cut.
func (h *history) reduceTo(room int) {
	total := h.size()
	step := room / 4
	old := 0
	last := len(h.contents) - 1
	// Shorten the old results, and leave about the newest half of room whole. The boundary moves in whole steps,
	// so that the next request usually cuts at the same place.
	for boundary := (total - room/2) / step * step; old < last && h.sizes[old] <= boundary; old++ {
		boundary -= h.sizes[old]
		h.shorten(old, keptBytes, false)
	}
	// What is old may take one step. Turns beyond that are dropped, half a step at a time.
	if excess := sum(h.sizes[:old]) - step; excess > 0 {
		h.drop((excess/(step/2)+1)*(step/2), old)
	}
	// If that is not enough, shorten newer results too, and then drop more turns.
	for i, excess := h.first, h.size()-room; i < last && excess > 0; i++ {
		excess -= h.sizes[i]
		h.shorten(i, keptBytes, false)
		excess += h.sizes[i]
	}
	h.drop(h.size()-room, last)
	// As a last resort, cut everything that is left, harder each time.
	for limit := room; limit > partBytes && h.size() > room; limit = limit * 3 / 4 {
		for i := h.first; i <= last; i++ {
			h.shorten(i, limit, true)
		}
	}
}

type history struct {
	contents []*genai.Content
	sizes    []int
	first    int // those before it are dropped
}

func sum(sizes []int) (total int) {
	for _, size := range sizes {
		total += size
	}
	return total
}

func (h *history) size() int { return sum(h.sizes[h.first:]) + len(droppedNote) + partBytes }

// drop leaves out whole turns until some bytes are saved, or the next turn begins after the index limit.
// A turn begins at a content that is neither the model's nor a tool's result.
func (h *history) drop(bytes, limit int) {
	for i, passed := h.first, 0; i <= limit && bytes > 0; i++ {
		content := h.contents[i]
		if content.Role != genai.RoleModel && !slices.ContainsFunc(content.Parts, func(p *genai.Part) bool { return p.FunctionResponse != nil }) {
			h.first = i
			bytes -= passed
			passed = 0
		}
		passed += h.sizes[i]
	}
}

// shorten replaces the members of results that are larger than limit. With
// all set it keeps their beginnings, and cuts texts and arguments too.
func (h *history) shorten(i, limit int, all bool) {
	if h.sizes[i] <= limit {
		return
	}
	own := &genai.Content{Role: h.contents[i].Role}
	for _, stored := range h.contents[i].Parts {
		part := *stored
		switch result, call := part.FunctionResponse, part.FunctionCall; {
		case result != nil:
			part.FunctionResponse = &genai.FunctionResponse{ID: result.ID, Name: result.Name, Response: shortenMembers(result.Response, limit, all)}
		case call != nil && all:
			part.FunctionCall = &genai.FunctionCall{ID: call.ID, Name: call.Name, Args: shortenMembers(call.Args, limit, all)}
		case all && !part.Thought && valueSize(part.Text) > limit:
			part.Text = beginning(part.Text, limit)
		}
		own.Parts = append(own.Parts, &part)
	}
	h.contents[i] = own
	h.sizes[i] = contentSize(own)
}

// shortenMembers replaces each top-level value that is larger than limit with a note, or with its beginning.
// The member "approval" tells the agent how a call was decided, so it is never replaced with a note.
func shortenMembers(object jsonval.Object, limit int, keepBeginning bool) jsonval.Object {
	short := maps.Clone(object)
	for key, value := range short {
		switch size := valueSize(value); {
		case size <= limit, key == "approval" && !keepBeginning:
		case keepBeginning:
			short[key] = beginning(jsonval.Text(value), limit)
		default:
			short[key] = fmt.Sprintf("(%d bytes left out to fit your context)", size)
		}
	}
	// Many small members can be as large as one.
	if size := valueSize(short); size > 4*limit || keepBeginning && size > 2*limit {
		return jsonval.Object{"approval": short["approval"], "beginning": beginning(jsonval.Compact(short), limit)}
	}
	return short
}

func beginning(text string, limit int) string {
	const note = "… (the rest was left out to fit your context)"
	return strings.ToValidUTF8(text[:min(len(text), max(limit-len(note), 0)*9/10)], "") + note
}

func contentSize(content *genai.Content) (size int) {
	for _, part := range content.Parts {
		size += partBytes + len(part.Text)
		if call := part.FunctionCall; call != nil {
			size += len(call.Name) + valueSize(call.Args)
		}
		if result := part.FunctionResponse; result != nil {
			size += len(result.Name) + valueSize(result.Response)
		}
	}
	return size
}

// valueSize is about the length of a value's JSON, found without writing that.
func valueSize(value any) int {
	const punctuation, scalar = 3, 6
	switch v := value.(type) {
	case string:
		return len(v) + punctuation
	case nil, bool, float64:
		return scalar
	case jsonval.Object, []any:
		size := punctuation
		for key, child := range jsonval.Children(v) {
			size += len(key) + punctuation + valueSize(child)
		}
		return size
	}
	return len(jsonval.Compact(value))
}

// toolsSize is about how many bytes some tools' declarations take in a request.
func toolsSize(tools []*genai.Tool) (size int) {
	for _, tool := range tools {
		for _, declared := range cmp.Or(tool, &genai.Tool{}).FunctionDeclarations {
			if declared != nil {
				size += partBytes + len(declared.Name) + len(declared.Description)
				size += len(tree.DeclaredSchema(declared)) + len(tree.SchemaJSON(declared.ResponseJsonSchema))
			}
		}
	}
	return size
}
