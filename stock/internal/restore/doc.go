// Package restore opens lost and closed shards again, while the surviving shards go on selling.
//
// [Run] rebuilds them from events. It fences them off, waits for relays that still have their
// events, and plays the database's records together with those that Redis kept or was handed
// back. [Reopen] takes what each shard has in place of that history. Both then work out each
// share anew, so that units which were in transit are neither lost nor counted twice.
//
// An instance that was away can hand events back after that, which takes another restore. Those
// whose place has been taken by then are withdrawn: see lateEvents.
//
// A database need not keep every event. [Fold] turns the older ones into a [Summary].
package restore
