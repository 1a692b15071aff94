package shape

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// A codec is the name of a built-in codec, which is also the key of its struct tags.
type codec string

const (
	jsonCodec    codec = "json"
	msgpackCodec codec = "msgpack"
)

// marshalMethods are the methods by which a type takes over its own encoding.
var marshalMethods = map[codec][]string{
	jsonCodec: {"MarshalJSON", "UnmarshalJSON", "MarshalText", "UnmarshalText"},
	msgpackCodec: {
		"EncodeMsgpack", "DecodeMsgpack", "MarshalMsgpack", "UnmarshalMsgpack",
		"MarshalBinary", "UnmarshalBinary", "MarshalText", "UnmarshalText",
	},
}

func (c codec) marshalsItself(t reflect.Type) bool {
	return slices.ContainsFunc(marshalMethods[c], func(name string) bool { return hasMethod(t, name) })
}

// skips reports whether the codec certainly leaves f out.
func (c codec) skips(f reflect.StructField) bool {
	return f.Tag.Get(string(c)) == "-" || !f.IsExported() && !f.Anonymous
}

// tag returns the name under which f is stored, and the options that follow it.
func (c codec) tag(f reflect.StructField) (name string, options []string) {
	parts := strings.Split(f.Tag.Get(string(c)), ",")
	if parts[0] == "" {
		return f.Name, parts[1:]
	}
	return parts[0], parts[1:]
}

var plainName = regexp.MustCompile(`^\w[\w.-]*$`)

// namesArePlain reports whether each field of the struct t that the codec sees,
// promoted ones included, is stored under a simple name of its own.
func (c codec) namesArePlain(t reflect.Type) bool {
	return c.claimNames(t, make(map[string]bool))
}

func (c codec) claimNames(t reflect.Type, taken map[string]bool) bool {
	for f := range t.Fields() {
		if f.Name == "_msgpack" {
			return false // it holds options for the whole struct
		}
		if c.skips(f) {
			continue
		}
		name, _ := c.tag(f)
		name = strings.ToLower(name)
		if taken[name] || !plainName.MatchString(name) {
			return false
		}
		taken[name] = true
		if f.Anonymous && (!c.inlines(f) || !c.claimNames(f.Type, taken)) {
			return false
		}
	}
	return true
}

// inlines reports whether the embedded field f is a struct that only lends its fields.
func (c codec) inlines(f reflect.StructField) bool {
	return f.Type.Kind() == reflect.Struct && f.Tag.Get(string(c)) == "" && !c.marshalsItself(f.Type)
}
