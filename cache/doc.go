// Package cache reads rows through process memory and Redis. An application
// gives [New] a function that loads a row; from then on the source sees one
// load per key across all instances, and no old value comes back behind an
// invalidation.
//
// Each caller gets its own copy of a value, and may change it.
//
// The application has two duties. It announces each commit: through package
// outbox, which is safe against a crash, or by [Loader.Invalidate] or [Loader.Write].
// And its Load sees committed
// writes: it reads no lagging replica, and takes no transaction from ctx.
//
// The promises are numbered in docs/guarantees.md.
package cache
