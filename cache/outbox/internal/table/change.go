package table

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shopcache/shopcache/internal/sqldb"
)

// Delete removes rows, and returns how many were still there.
func (t Table) Delete(ctx context.Context, ids []int64) (int, error) {
	start := "DELETE FROM %s WHERE "
	if t.DB.Kind == sqldb.MySQL {
		start = "DELETE " + outbox.Name + " FROM %s WHERE "
	}
	return t.change(ctx, start, nil, ids)
}

// KeepSent marks rows as sent, and gives them to the holder until they are due again.
func (t Table) KeepSent(ctx context.Context, ids []int64, holder, due int64) error {
	_, err := t.change(ctx, "UPDATE %s SET holder = ?, due = ?, sent = 1 WHERE ", []any{holder, due}, ids)
	return err
}

// Postpone gives rows to the holder, for a later attempt. It does not bring forward a
// repeat that another worker, which had more luck with them, has set.
func (t Table) Postpone(ctx context.Context, ids []int64, holder, due int64) error {
	_, err := t.change(ctx, "UPDATE %s SET holder = ?, due = ? WHERE due < ? AND ", []any{holder, due, due}, ids)
	return err
}

// Recall gives the holder a page of the rows that were set aside for a Home, as if they were new. It counts them.
func (t Table) Recall(ctx context.Context, home, holder int64) (int, error) {
	rows, err := t.Due(ctx, home, math.MaxInt64, nil)
	if err != nil {
		return 0, err
	}
	ids := make([]int64, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	return t.change(ctx, "UPDATE %s SET holder = ?, due = 0, sent = 0 WHERE ", []any{holder}, ids)
}

// change takes a statement that lacks its table and its last condition, and counts the rows that it changes.
func (t Table) change(ctx context.Context, start string, args []any, ids []int64) (changed int, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	for part := range slices.Chunk(ids, PageRows) {
		table, condition, more := t.only(part)
		err := sqldb.Retry(ctx, func() error {
			result, err := t.DB.Exec(ctx, t.DB.Pool, fmt.Sprintf(start, table)+condition, slices.Concat(args, more)...)
			if err != nil {
				return err
			}
			n, err := result.RowsAffected()
			changed += int(n)
			return err
		})
		if err != nil {
			return changed, err
		}
	}
	return changed, nil
}

// only returns the parts of a statement that touches no other rows than these.
//
// Given a list of IDs, MySQL scans a table that is nearly empty, even under FORCE INDEX. A scan
// that writes waits for every row that an open transaction has inserted. A join looks each ID up.
func (t Table) only(ids []int64) (table, condition string, args []any) {
	if t.DB.Kind != sqldb.MySQL {
		for _, id := range ids {
			args = append(args, id)
		}
		return t.located.Name, "id IN " + sqldb.List(len(ids)), args
	}
	// As arguments they would have no type, and might be compared as floating-point numbers.
	selects := make([]string, len(ids))
	for i, id := range ids {
		selects[i] = "SELECT " + strconv.FormatInt(id, 10) + " AS wanted"
	}
	return "(" + strings.Join(selects, " UNION ALL ") + ") AS ids STRAIGHT_JOIN " + t.through("PRIMARY"), "id = wanted", nil
}
