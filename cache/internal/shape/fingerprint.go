package shape

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Fingerprint returns twelve characters from [a-z0-9] that stand for the shape
// of T: its kinds, its fields with their order and tags, and which parts marshal
// themselves. The names and packages of the program's own types do not count,
// and nor do the insides of the standard library's.
//
// Unexported fields count. A release that fills a new one must not take the
// entries of a release that did not have it.
func Fingerprint[T any]() string { return fingerprint(reflect.TypeFor[T]()) }

func fingerprint(t reflect.Type) string {
	d := description{numbers: make(map[reflect.Type]int)}
	d.describe(t)
	sum := sha256.Sum256(d.text)
	return hex.EncodeToString(sum[:6])
}

// A description is the text that is hashed. Stored entries depend on its
// spelling: a change makes every one of them a miss.
type description struct {
	text    []byte
	numbers map[reflect.Type]int // of the types met, by which a repeat refers to them
}

func (d *description) printf(format string, args ...any) {
	d.text = fmt.Appendf(d.text, format, args...)
}

func (d *description) describe(t reflect.Type) {
	if number, ok := d.numbers[t]; ok {
		d.printf("#%d", number)
		return
	}
	if isStandard(t.PkgPath()) {
		name, _, _ := strings.Cut(t.Name(), "[")
		d.printf("%s.%s ", t.PkgPath(), name)
	} else {
		d.describeMethods(t)
	}
	d.printf("%s(", t.Kind())
	switch t.Kind() {
	case reflect.Struct:
		d.numbers[t] = len(d.numbers)
		d.describeFields(t)
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		d.describeContainer(t)
	}
	d.printf(")")
}

func (d *description) describeMethods(t reflect.Type) {
	if t.Kind() == reflect.Pointer {
		return // the target has them
	}
	for _, name := range slices.Concat(marshalMethods[jsonCodec], marshalMethods[msgpackCodec], []string{"GobEncode"}) {
		if hasMethod(t, name) {
			d.printf("%s ", name)
		}
	}
}

func (d *description) describeContainer(t reflect.Type) {
	if t.Name() != "" {
		d.numbers[t] = len(d.numbers) // only a type with a name can contain itself
	}
	switch t.Kind() {
	case reflect.Array:
		d.printf("%d ", t.Len())
	case reflect.Map:
		d.describe(t.Key())
	}
	d.describe(t.Elem())
}

func (d *description) describeFields(t reflect.Type) {
	for f := range t.Fields() {
		if holdsNoData(t, f) || isStandard(f.PkgPath) {
			continue
		}
		d.printf("%q %t %q ", storedName(t, f), f.Anonymous, f.Tag)
		d.describe(f.Type)
	}
}

// storedName is the name of a field, unless that is only the name of an embedded
// type, which no codec stores. After a clash of names, msgpack does store it.
func storedName(parent reflect.Type, f reflect.StructField) string {
	if f.Anonymous && jsonCodec.inlines(f) && msgpackCodec.namesArePlain(parent) {
		return ""
	}
	return f.Name
}

// standardRoots begin the import paths of the standard library's data types. A
// path without a dot proves nothing, since a program's module may be named "shop".
var standardRoots = []string{
	"bytes", "container", "context", "crypto", "database", "encoding", "html", "image", "io", "log",
	"math", "net", "os", "reflect", "regexp", "strings", "sync", "text", "time", "unique",
}

func isStandard(path string) bool {
	root, _, _ := strings.Cut(path, "/")
	return slices.Contains(standardRoots, root)
}
