// Package catalog creates, adjusts, counts, settles and deletes SKUs.
//
// One shard, chosen by the SKU's name, owns its definition. A change is a compare-and-set
// there, and is then copied to the other shards. They keep the newest version that they have
// seen, so copies can arrive twice or out of order.
package catalog
