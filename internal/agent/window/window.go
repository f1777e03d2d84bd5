// Package window keeps a model's request within a number of tokens, which it estimates from sizes in bytes. It
// never changes the session's stored events. Start at [Fit].
//
// A request holds a list of contents, each of which is a message, a reply of the model or some tools' results. A turn
// is a message with all that follows it, up to the next message.
//
// Fit cuts in large steps, so that a request usually begins as the one before did, and providers' caches hold.
package window

import (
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
	// keptBytes is the size of the largest top-level value that an old result keeps, other than its "approval".
	keptBytes   = 700
	partBytes   = 80   // what a part takes beyond its own text
	leastRoom   = 2000 // bytes for the contents, however large the instruction and tools are
	droppedNote = "(The beginning of this conversation was left out, to fit your context.)"
)

// Fit replaces the contents of a request that is too long. It first replaces old results with stubs, then
// drops the oldest turns, and last cuts what is new. Each cut leaves a note for the agent. Set lacksBeginning
// if earlier turns are missing from req already, so that the agent is told of that too.
//
// If Fit drops turns, it returns the first content that it kept, as that was before any cut or note. Otherwise it returns nil.
func Fit(req *model.LLMRequest, tokens int, lacksBeginning bool) (first *genai.Content) {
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
	if (h.first > 0 || lacksBeginning) && len(req.Contents) > 0 {
		req.Contents[0] = &genai.Content{Role: genai.RoleUser, Parts: append([]*genai.Part{{Text: droppedNote}}, req.Contents[0].Parts...)}
	}
	return first
}

// cut says how to make a value smaller.
type cut int

const (
	stubResults    cut = iota // replace the large values in results with a note, and leave all else whole
	keepBeginnings            // cut the large values in results, arguments and texts down to their beginnings
)

// reduceTo shortens and drops contents until they take at most room bytes, or nothing more can be cut.
func (h *history) reduceTo(room int) {
	step := room / 4 // the unit of cutting, in bytes
	last := len(h.contents) - 1

	// Shorten the old results, and leave about the newest half of room whole. What counts as old is rounded down to
	// whole steps, so that the next request usually cuts at the same place.
	oldBytesLeft := (h.size() - room/2) / step * step
	firstNew := 0
	for firstNew < last && h.sizes[firstNew] <= oldBytesLeft {
		oldBytesLeft -= h.sizes[firstNew]
		h.shorten(firstNew, keptBytes, stubResults)
		firstNew++
	}

	// What is old may still take one step of room. Turns beyond that are dropped, in multiples of half a step.
	if excess := sum(h.sizes[:firstNew]) - step; excess > 0 {
		halfStep := step / 2
		roundedUp := (excess/halfStep + 1) * halfStep
		h.dropTurns(roundedUp, firstNew)
	}

	// If that is not enough, shorten newer results too, and then drop more turns.
	excess := h.size() - room
	for i := h.first; i < last && excess > 0; i++ {
		before := h.sizes[i]
		h.shorten(i, keptBytes, stubResults)
		excess -= before - h.sizes[i]
	}
	h.dropTurns(h.size()-room, last)

	// As a last resort, cut everything that is left, harder each time.
	for limit := room; limit > partBytes && h.size() > room; limit = limit * 3 / 4 {
		for i := h.first; i <= last; i++ {
			h.shorten(i, limit, keepBeginnings)
		}
	}
}

// history is a request's contents, oldest first, while they are being cut.
type history struct {
	contents []*genai.Content
	sizes    []int // of each content, in bytes
	first    int   // the index of the first content that is kept
}

func sum(sizes []int) (total int) {
	for _, size := range sizes {
		total += size
	}
	return total
}

// size is the bytes that the kept contents take. It always allows for the note that the beginning was left out.
func (h *history) size() int { return sum(h.sizes[h.first:]) + len(droppedNote) + partBytes }

// dropTurns leaves out the oldest turns, each as a whole, until at least bytes are saved. It keeps the content at the
// index limit, with the rest of its turn.
func (h *history) dropTurns(bytes, limit int) {
	turnSize := 0 // of the contents since h.first
	for i := h.first; i <= limit && bytes > 0; i++ {
		if beginsTurn(h.contents[i]) { // Drop the turn before it.
			h.first = i
			bytes -= turnSize
			turnSize = 0
		}
		turnSize += h.sizes[i]
	}
}

// beginsTurn reports whether a content is a message, and so neither the model's reply nor a tool's result.
func beginsTurn(content *genai.Content) bool {
	isResult := func(p *genai.Part) bool { return p.FunctionResponse != nil }
	return content.Role != genai.RoleModel && !slices.ContainsFunc(content.Parts, isResult)
}

// shorten replaces the content at index i with a copy in which the values over limit bytes are cut.
func (h *history) shorten(i, limit int, how cut) {
	if h.sizes[i] <= limit {
		return
	}
	short := &genai.Content{Role: h.contents[i].Role}
	for _, stored := range h.contents[i].Parts {
		part := *stored
		result, call := part.FunctionResponse, part.FunctionCall
		switch {
		case result != nil:
			response := shortenMembers(result.Response, limit, how)
			part.FunctionResponse = &genai.FunctionResponse{ID: result.ID, Name: result.Name, Response: response}
		case how == stubResults: // All else stays whole.
		case call != nil:
			part.FunctionCall = &genai.FunctionCall{ID: call.ID, Name: call.Name, Args: shortenMembers(call.Args, limit, how)}
		case !part.Thought && valueSize(part.Text) > limit:
			part.Text = beginning(part.Text, limit)
		}
		short.Parts = append(short.Parts, &part)
	}
	h.contents[i] = short
	h.sizes[i] = contentSize(short)
}

// shortenMembers returns a copy of a JSON object in which each top-level value over limit bytes is cut.
func shortenMembers(object jsonval.Object, limit int, how cut) jsonval.Object {
	short := maps.Clone(object)
	for key, value := range short {
		size := valueSize(value)
		switch {
		case size <= limit:
		case how == keepBeginnings:
			short[key] = beginning(jsonval.StringOrJSON(value), limit)
		case key == "approval": // This tells the agent how a call was decided, so it is never replaced with a note.
		default:
			short[key] = fmt.Sprintf("(%d bytes left out to fit your context)", size)
		}
	}
	// Many small members can be as large as one. If so, only the approval and the beginning of the whole are kept.
	wholeLimit := 4 * limit
	if how == keepBeginnings {
		wholeLimit = 2 * limit
	}
	if valueSize(short) > wholeLimit {
		return jsonval.Object{"approval": short["approval"], "beginning": beginning(jsonval.Compact(short), limit)}
	}
	return short
}

// beginning returns the start of a text, followed by a note that the rest was left out. The start takes at most nine
// tenths of the bytes that limit leaves beside the note.
func beginning(text string, limit int) string {
	const note = "… (the rest was left out to fit your context)"
	room := max(limit-len(note), 0) * 9 / 10
	start := text[:min(len(text), room)]
	return strings.ToValidUTF8(start, "") + note // The cut may have split a character.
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
	const punctuation = 3 // two quotes or brackets, and a comma or colon
	const scalar = 6      // a typical number, boolean or null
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
		if tool == nil {
			continue
		}
		for _, declared := range tool.FunctionDeclarations {
			if declared != nil {
				size += partBytes + len(declared.Name) + len(declared.Description)
				size += len(tree.DeclaredSchema(declared)) + len(tree.SchemaJSON(declared.ResponseJsonSchema))
			}
		}
	}
	return size
}
