// Package loss is what a store does when Redis has forgotten writes that it confirmed.
//
// Each instance has a [Witness], which remembers what its batches wrote. When the roll
// proves some of them gone, the Witness closes the shards that they touched, and stores
// their events beside each. It closes a shard by moving its state to another key, since
// every script of every release refuses a shard that has none. [Remains] is what then lies
// beside the shard, until package restore opens it again.
package loss
