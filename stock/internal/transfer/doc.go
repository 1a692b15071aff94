// Package transfer moves a SKU's units between shards, and proves that none are left.
//
// A SKU starts on its owner shard alone. Another shard gets a copy of the definition, and
// some units, with its first order for it. When it runs short it draws on the owner, and
// only if that has too few are all shards searched. Hot SKUs are watched, and their units
// moved before they are needed.
//
// No script can touch two shards, so a transfer has two steps, and each side keeps a
// running total for the other. First the donor takes units off sale, and raises its
// total "to" the receiver. Then a credit tells the receiver that total, and it adds the
// difference from its own total "from" the donor.
//
// A credit that comes twice or late finds no difference, and adds nothing. If the process
// dies between the steps, the totals differ, and the next caller that reads both sends the
// credit. Until then the units count as available, but no shard can sell them.
//
// After a failover a donor may have forgotten a debit whose credit arrived, so that the
// units exist twice. Its total is then below the receiver's, and the next transfer debits
// it again.
package transfer
