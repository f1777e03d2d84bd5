package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/internal/jsonval"
)

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// checkReferences refuses a schema in which references can lead back to where
// they started without stepping into the value. The validator would follow
// them until the stack overflows, which ends the process.
func checkReferences(text []byte) error {
	var root any
	if !bytes.Contains(text, []byte("ef\"")) || json.Unmarshal(text, &root) != nil {
		return nil
	}
	onChain := map[string]bool{} // by reference; false once it is known to end
	var follow, visit func(node any) error
	follow = func(node any) (err error) {
		object, _ := node.(jsonval.Object)
		if _, dynamic := object["$dynamicRef"].(string); dynamic {
			return errors.New("its schema uses $dynamicRef")
		}
		if ref, refers := object["$ref"].(string); refers {
			looping, seen := onChain[ref]
			switch {
			case looping:
				return errors.New("its schema refers to itself without end")
			case ref != "#" && !strings.HasPrefix(ref, "#/"):
				return errors.New("its schema has a $ref that is not a pointer into itself")
			case !seen:
				onChain[ref] = true
				err = follow(pointTo(root, ref))
				onChain[ref] = false
			}
		}
		for key, child := range object {
			switch key {
			case "not", "if", "then", "else":
				err = cmp.Or(err, follow(child))
			case "allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies":
				for _, branch := range jsonval.Children(child) {
					err = cmp.Or(err, follow(branch))
				}
			}
		}
		return err
	}
	visit = func(node any) error {
		err := follow(node)
		for _, child := range jsonval.Children(node) {
			err = cmp.Or(err, visit(child))
		}
		return err
	}
	return visit(root)
}

func pointTo(node any, ref string) any {
	ref, _ = url.PathUnescape(ref)
	for _, step := range strings.Split(ref, "/")[1:] {
		object, _ := node.(jsonval.Object)
		list, _ := node.([]any)
		node = object[pointerEscapes.Replace(step)]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			node = list[i]
		}
	}
	return node
}
