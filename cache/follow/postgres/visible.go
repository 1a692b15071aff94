package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

// A Commit's Number is a transaction's ID. Its Series is one of these.
const (
	thatOne = "that transaction"
	allUpTo = "all up to it"
)

func (d *database) Visible(ctx context.Context) (func(engine.Commit) bool, error) {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	var text string
	if err := d.QueryRowContext(ctx, "SELECT pg_current_snapshot()::text").Scan(&text); err != nil {
		return nil, d.unusable(err)
	}
	s, err := parseSnapshot(text)
	return s.sees, err
}

// snapshot has IDs in their low 32 bits, as the stream does.
type snapshot struct {
	oldest, next uint32 // all before the first have ended, and none from the second on
	running      []uint32
}

func parseSnapshot(text string) (snapshot, error) {
	var ids []uint32
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ':' || r == ',' }) {
		id, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return snapshot{}, fmt.Errorf("read the snapshot: %w", err)
		}
		ids = append(ids, uint32(id))
	}
	if len(ids) < 2 {
		return snapshot{}, fmt.Errorf("the snapshot %q is too short", text)
	}
	return snapshot{ids[0], ids[1], ids[2:]}, nil
}

func (s snapshot) sees(c engine.Commit) bool {
	id := uint32(c.Number)
	if c.Series == allUpTo {
		return precedes(id, s.oldest)
	}
	return precedes(id, s.next) && !slices.Contains(s.running, id)
}

// precedes compares IDs, which wrap around.
func precedes(a, b uint32) bool { return int32(a-b) < 0 }

// running returns a Commit that is visible once all transactions that are writing now have ended, or the zero one.
func (d *database) running(ctx context.Context) (engine.Commit, error) {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	var youngest uint64
	err := d.QueryRowContext(ctx, `SELECT COALESCE((SELECT transactionid::text::bigint FROM pg_locks
		WHERE locktype = 'transactionid' ORDER BY age(transactionid) LIMIT 1), 0)`).Scan(&youngest)
	if err != nil || youngest == 0 {
		return engine.Commit{}, err
	}
	return engine.Commit{Series: allUpTo, Number: youngest}, nil
}
