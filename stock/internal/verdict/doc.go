// Package verdict lets the database decide how a hold ends.
//
// [Court.Confirm] pins the hold in Redis, and inserts the verdict "sold" in the caller's
// transaction. For a pinned hold that is overdue or cancelled, every Court tries to insert
// the opposite verdict under the same key. The key admits one row, so whichever commits
// first is the answer, and every Court carries committed rows to Redis.
//
// A row is deleted once the ledger has booked the end of its hold. Until then it is the
// database's only proof of the sale, should Redis lose it.
package verdict
