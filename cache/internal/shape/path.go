package shape

import (
	"reflect"
	"slices"
	"strings"
)

// A path leads to a part of a value. A walk builds it on its way back, so the
// innermost step comes first, and a walk that finds nothing allocates nothing.
type path []string

const (
	elementStep = "[]"    // any element of a slice, array or map
	keyStep     = "[key]" // any key of a map

	maxStepsShown = 12 // a cycle's path has thousands
)

func fieldStep(t reflect.Type, i int) string { return "." + t.Field(i).Name }

func (p path) String() string {
	var text strings.Builder
	for i, step := range slices.Backward(p) {
		if len(p)-i > maxStepsShown {
			text.WriteString("...")
			break
		}
		text.WriteString(step)
	}
	return strings.TrimPrefix(text.String(), ".")
}
