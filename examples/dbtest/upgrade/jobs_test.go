package upgrade_test

import (
	"context"
	"sync/atomic"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/lock"
)

// compete has each instance take the lock, and today's take it twice as a reader. Each holder makes
// some calls before it lets go. A holder whose ctx has ended, as on a stalled machine, was promised nothing.
func (s *story) compete(int) {
	all, n := s.all(), s.today.Load()
	var broken, excused atomic.Bool
	var writers, readers atomic.Int64
	together(len(all)+2, func(i int) {
		if i < len(all) {
			token := ask[int64](all[i], "Jobs.Acquire", "export")
			if writers.Add(1) > 1 || readers.Load() > 0 || s.token.Swap(token) >= token {
				broken.Store(true)
			}
			ask[int](all[i], "Catalog.GetStrict", 0)
			writers.Add(-1)
			if !ask[bool](all[i], "Jobs.Release", token) {
				excused.Store(true)
			}
		} else if n != nil {
			err := n.locks.Readers().Do(context.Background(), "export", func(context.Context) error {
				readers.Add(1)
				defer readers.Add(-1)
				if writers.Load() > 0 {
					broken.Store(true)
				}
				ask[int](all[0], "Catalog.GetStrict", 0)
				return nil
			})
			if err != nil {
				excused.Store(assert.ErrorIs(s.t, err, lock.ErrNotHeld))
			}
		}
	})
	assert.False(s.t, broken.Load() && !excused.Load(), "a writer had company, or a token that did not rise")
}
