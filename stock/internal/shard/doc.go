// Package shard is the way to Redis. A [Finder] finds or creates a store's [Set] of
// shards. A [Shard] is the keys of one slot: it runs the scripts in lua/ on them, and
// commits concurrent calls on orders as one batch. All commands go through one pipeline.
package shard
