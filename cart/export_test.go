package cart

import (
	"context"
	"errors"
	"reflect"
	"strings"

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

// Sweep runs one round of the sweeper.
func (s *Store) Sweep(ctx context.Context) (err error) {
	for i := range s.keys.partitions {
		err = errors.Join(err, s.sweepPartition(ctx, &s.keys.partitions[i]))
	}
	return err
}

// ForgetLatest drops the carts that the Store would hand back, as many later writes would.
func (s *Store) ForgetLatest() {
	for _, key := range []string{"a", "b", "c"} {
		s.latest.put(key, strings.Repeat("x", generationBytes))
	}
}

// TurnKey returns the key that keeps instances from scanning for a purpose.
func (s *Store) TurnKey(purpose string) string { return s.keys.turn(purpose) }

// InDoubt reports whether any partition may be.
func (s *Store) InDoubt(ctx context.Context) bool {
	found, err := s.readDoubts(ctx)
	return err != nil || found.tokens != [partitionCount]string{}
}

// Prime does what the first call in each partition would, so that the script which a
// test intercepts is the one that does the work.
func (s *Store) Prime(ctx context.Context) error {
	var commands []command.Command
	for i := range s.keys.partitions {
		keys := []string{s.keys.partitions[i].deadlines}
		commands = append(commands, command.Command{Name: "ZADD", Keys: keys, Args: []string{"9000000000000000", "*"}})
	}
	return s.sendAll(ctx, commands, false)
}

// LoadTogether returns the errors of restores that share a batch.
func (s *Store) LoadTogether(ctx context.Context, owners []string) (errs []error) {
	for _, result := range s.loadRecords(ctx, s.newBudget(loadPatience), owners) {
		errs = append(errs, result.err)
	}
	return errs
}
