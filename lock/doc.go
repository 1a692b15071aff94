// Package lock is a distributed lock that tells its holder when it is lost.
//
// A lock renews itself, serves waiters in order of arrival, and has a context
// that ends before its lease can have run out. Do the guarded work with that context.
//
// [Locker.Semaphore] and [Locker.Readers] let several hold a key at once, and
// [Locker.Once] runs a job once in each day or minute.
//
// If Redis forgets a lock, in a failover, a restart or a wipe, its holder hands it back
// before anyone else can get it.
//
// Still, no lock in Redis can rule out a second holder: a paused process or a split
// network can admit one. Only a [Lock.Token] that the database checks protects data.
package lock
