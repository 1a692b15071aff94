// Package cart keeps shopping carts in Redis, so that every change counts once
// whatever the tabs, retries and merges.
//
// [Store.Update] applies a list of operations, all or none. With a [Database],
// carts are saved behind the scenes and come back after Redis has lost them.
package cart
