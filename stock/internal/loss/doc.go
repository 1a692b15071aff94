// Package loss is what a store does when Redis has forgotten writes that it confirmed.
//
// Each instance has a [Witness], which remembers what its batches wrote. When the roll
// proves some of them gone, the Witness closes the shards that they touched, and stores
// their events beside each. Every script refuses a closed shard. [Remains] is what lies
// beside it, until package restore opens it again.
package loss
