// Package follow invalidates caches when rows change, whoever changes them. It holds what the two
// followers have in common. Each follower is a module of its own, with its own Open, so that
// the library needs no database driver:
//
//   - github.com/shopcache/shopcache/cache/follow/mysql reads the binary log of MySQL or MariaDB.
//   - github.com/shopcache/shopcache/cache/follow/postgres uses logical replication.
//
// A follower invalidates a change once its commit is visible, and moves its position on once
// Redis has the invalidation. So it may be stopped or killed at any moment. Any number can run:
// one works, and if it dies, another takes over within five seconds.
//
// When it cannot tell which rows have changed, it clears the table's caches and logs why. Their
// bloom.Filter then says "maybe" until it is rebuilt, which KeepRebuilt does at once. It clears at the
// first start, when the position is lost, after TRUNCATE or a change to the table's
// definition, and when a change cannot be mapped.
package follow
