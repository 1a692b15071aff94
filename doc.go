// Package shopcache gets a shop's backend through a flash sale. [Connect] opens
// the Redis client, [Close] shuts everything down, and the errors here match those
// of every package. The work is done by these:
//
//   - [github.com/shopcache/shopcache/cache] reads rows through process memory
//     and Redis, with one load per key and no old value behind an invalidation.
//     [github.com/shopcache/shopcache/cache/msgpack] is a faster codec for it, and
//     [github.com/shopcache/shopcache/cache/audit] inspects a live Redis.
//   - [github.com/shopcache/shopcache/bloom] turns unknown keys away from memory.
//   - [github.com/shopcache/shopcache/hotkey] finds the keys that take most of
//     the traffic.
//   - [github.com/shopcache/shopcache/stock] sells exactly the units that there
//     are, and carries every change to the database.
//   - [github.com/shopcache/shopcache/cart] keeps carts in which every change
//     counts once, and saves them to a database behind.
//   - [github.com/shopcache/shopcache/lock] is a fair lock that tells its holder
//     when it is lost.
//
// Each of the six takes a rueidis client and a Config in New, reports through
// Stats and OpenTelemetry, and stops with Close, which leaves the client open.
package shopcache
