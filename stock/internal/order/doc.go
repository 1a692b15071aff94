// Package order places orders, and confirms, cancels, extends and returns them.
//
// An order is one atomic script on its buyer's home shard. [Book.Place] checks it, lets it
// share the trip of an identical one, and submits it. If the shard answers that it lacks a
// definition, units or a permit, Place gets them and submits the order again.
package order
