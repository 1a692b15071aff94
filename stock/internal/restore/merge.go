package restore

import (
	"fmt"
	"iter"
	"strings"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// entries is a list of events by position, which ends after its first error.
type entries = iter.Seq2[record.Entry, error]

// parseRecords reads the database's records, which must all be the store's.
func parseRecords(set *shard.Set, records iter.Seq2[string, error]) entries {
	return func(yield func(record.Entry, error) bool) {
		for raw, err := range records {
			e, err := parseRecord(raw, err)
			if err == nil && e.Store != set.Identity {
				err = fmt.Errorf("%w: event %s is from another store than the one in Redis, %s", fault.ErrConflict, e.ID, set.ID)
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func parseRecord(raw string, readErr error) (record.Entry, error) {
	if readErr != nil {
		return record.Entry{}, fmt.Errorf("stock: reading the database's records: %w", readErr)
	}
	return record.ParseEntry(strings.Clone(raw)) // the caller may read its next row into the same buffer
}

// merge makes one list of several. An event that two of them have comes twice, and first
// from the earlier list. The first list runs on the caller's goroutine, and should be the longest.
func merge(lists []entries) entries {
	if len(lists) == 1 {
		return lists[0]
	}
	return func(yield func(record.Entry, error) bool) {
		next, stop := iter.Pull2(merge(lists[1:]))
		defer stop()
		other, otherErr, more := next()
		for e, err := range lists[0] {
			for ; more && err == nil && (otherErr != nil || other.Position < e.Position); other, otherErr, more = next() {
				if !yield(other, otherErr) || otherErr != nil {
					return
				}
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
		for more && yield(other, otherErr) {
			other, otherErr, more = next()
		}
	}
}
