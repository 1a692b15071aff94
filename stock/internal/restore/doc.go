// Package restore rebuilds lost shards from the events in the user's database, while the
// surviving shards go on selling. It fences the lost shards off, waits for relays that still
// have their events, plays the records, works out each share, and writes the result.
package restore
