// Package cart keeps shopping carts in Redis, so that every change counts once
// whatever the tabs, retries and merges.
//
// [Store.Update] applies a list of operations, all or none. With a [Database],
// carts are saved behind the scenes and come back after Redis has lost them.
//
// When a failover, a restart or a wipe makes Redis forget changes, the Stores that
// made them hand them back. Each keeps up to 32 MiB of its latest carts for that.
//
// Owners, SKUs and request IDs have 1 to 256 bytes of any kind.
package cart
