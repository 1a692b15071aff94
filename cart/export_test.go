package cart

import (
	"context"
	"reflect"

	"github.com/shopcache/shopcache/internal/redis/command"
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

// FlushRound runs one round of the background flusher.
func (s *Store) FlushRound(ctx context.Context) error {
	return s.newDrain(claimMillis, roundPatience).run(ctx)
}

// LoadTogether returns the errors of restores that share a batch.
func (s *Store) LoadTogether(ctx context.Context, owners []string) (errs []error) {
	for _, result := range s.loadRecords(ctx, s.newBudget(loadPatience), owners) {
		errs = append(errs, result.err)
	}
	return errs
}
