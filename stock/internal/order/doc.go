// Package order places orders, and amends, confirms, cancels, extends and returns them.
//
// An order is one atomic script on its buyer's home shard. [Book.Place] checks it, lets it
// share the trip of an identical one, and submits it. If the shard answers that it lacks a
// definition, units or a permit, Place gets them and submits the order again.
//
// Every later call is an intent, whose Decide holds the rules of an order's life. The shard
// reads the order, asks the intent, and writes the result if the order is still as it was.
// With a ledger it is a lateIntent, which asks the Archive for what Redis has forgotten.
//
// [Book.Pin] leaves a hold's end to a database, and [Book.Carry] brings that end to Redis.
package order
