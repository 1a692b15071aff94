package engine

import (
	"context"
	"database/sql"
	"iter"
)

// Keys yields the one column of a query, which starts each time that it is ranged over.
func Keys(ctx context.Context, db *sql.DB, query string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		rows, err := db.QueryContext(ctx, query)
		if err != nil {
			yield("", err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			var key string
			if err := rows.Scan(&key); !yield(key, err) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield("", err)
		}
	}
}
