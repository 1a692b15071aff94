package cart

import (
	"reflect"

	"github.com/shopcache/shopcache/internal/command"
)

// KeyOf returns the key of an owner's cart.
func (s *Store) KeyOf(owner string) string { return s.keys.address(owner).key }

// ScriptSources returns the Lua of the scripts that tests intercept, by name.
func ScriptSources() map[string]string {
	source := func(script *command.Script) string {
		return reflect.ValueOf(script).Elem().FieldByName("source").String()
	}
	return map[string]string{
		"get": source(getScript), "update": source(updateScript), "delete": source(deleteScript),
		"take": source(mergeTakeScript), "apply": source(mergeApplyScript), "drop": source(mergeDropScript),
	}
}
