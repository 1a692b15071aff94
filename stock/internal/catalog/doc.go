// Package catalog creates, adjusts, counts, settles and deletes SKUs.
//
// One shard, chosen by the SKU's name, owns its definition. A change is a compare-and-set
// there, and then goes to the shards that have a copy. They keep the newest version that they
// have seen, so copies can arrive twice or out of order.
package catalog
