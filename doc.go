// Package shopcache gets a shop's backend through a flash sale. [Connect] opens
// the Redis client, [Close] shuts everything down, and the errors here match those
// of every package. The work is done by these:
//
//   - [github.com/shopcache/shopcache/cache] reads rows through process memory
//     and Redis, with one load per key and no old value behind an invalidation.
//   - [github.com/shopcache/shopcache/cache/outbox] invalidates with your
//     transaction, and [github.com/shopcache/shopcache/cache/follow] from the
//     database's log.
//   - [github.com/shopcache/shopcache/bloom] turns unknown keys away from memory.
//   - [github.com/shopcache/shopcache/hotkey] finds the keys that take most of
//     the traffic.
//   - [github.com/shopcache/shopcache/stock] sells exactly the units that there
//     are, and [github.com/shopcache/shopcache/stock/ledger] books them in SQL.
//   - [github.com/shopcache/shopcache/stock/gate] has a rate limiter and a waiting room.
//   - [github.com/shopcache/shopcache/cart] keeps carts in which every change
//     counts once, and [github.com/shopcache/shopcache/cart/sqlcart] saves them in SQL.
//   - [github.com/shopcache/shopcache/lock] has fair locks and jobs that run once,
//     and [github.com/shopcache/shopcache/lock/fence] refuses a late holder's writes.
//   - [github.com/shopcache/shopcache/cache/audit] says whether a live Redis is safe for a sale.
//
// A part is made by New, or by Open if it must reach a database first. New never waits for
// Redis. A part that works in the background reports through Stats and
// OpenTelemetry, and stops with Close, which leaves the client and the database open.
package shopcache
