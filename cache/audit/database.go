package audit

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/sqldb"
)

const (
	checkDatabase = "the database"
	checkLedger   = "the ledger"
	checkOutbox   = "the outbox"

	// ledgerConsumer is ledger.Consumer.
	ledgerConsumer = "ledger"
	// oldInvalidation is the age at which a row of the outbox, or an invalidation for another region, is overdue.
	// A sound one is gone within two seconds.
	oldInvalidation = 30 * time.Second
)

// books is what a ledger's tables say of one store.
type books struct {
	storeID                       string
	complete, differences, booked int64
}

// readDatabase comes before the scan. So Redis must have whatever the books have, however busy the sale is.
func (a *auditor) readDatabase(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, a.cfg.RedisTimeout)
	defer cancel()
	db, err := sqldb.Open(ctx, a.cfg.Database) // with no schema, it changes nothing
	if err != nil {
		a.skip(checkDatabase, "", err.Error())
		return
	}
	limit := " LIMIT " + strconv.Itoa(maxPrefixes)

	all := map[string]books{}
	noLedger := db.Each(ctx, db.Pool, "SELECT s.store, s.store_id, s.complete, s.differences,"+
		" (SELECT COALESCE(MAX(booked), 0) FROM shopcache_stock_shards WHERE store = s.store) FROM shopcache_stock_stores s"+limit, nil,
		func(row *sql.Rows) error {
			var name string
			var b books
			err := row.Scan(&name, &b.storeID, &b.complete, &b.differences, &b.booked)
			all[name] = b
			return err
		})
	if noLedger == nil || sqldb.NoTable(noLedger) {
		a.books = all
	} else {
		a.skip(checkLedger, "", noLedger.Error())
	}

	noOutbox := db.Each(ctx, db.Pool, "SELECT outbox, COUNT(*), "+db.NowMillis()+" - MIN(written) FROM shopcache_outbox"+
		" WHERE sent = 0 GROUP BY outbox ORDER BY outbox"+limit, nil, a.judgeOutbox)
	a.hasOutbox = noOutbox == nil
	switch {
	case sqldb.NoTable(noOutbox) && sqldb.NoTable(noLedger):
		a.skip(checkDatabase, "", "it has the tables of neither a ledger nor an outbox")
	case noOutbox != nil && !sqldb.NoTable(noOutbox):
		a.skip(checkOutbox, "", noOutbox.Error())
	case noOutbox == nil && a.report.Backlogs == nil:
		a.noteBacklog("outbox", 0)
	}
}

func (a *auditor) judgeOutbox(row *sql.Rows) error {
	var (
		name         string
		rows, millis int64
	)
	if err := row.Scan(&name, &rows, &millis); err != nil {
		return err
	}
	a.outboxes = append(a.outboxes, name)
	subject := "outbox " + shown(name)
	a.noteBacklog(subject, rows)
	if age := time.Duration(millis) * time.Millisecond; age > oldInvalidation {
		a.risk(Finding{Kind: OutboxBehind, Serious: true, Subject: subject,
			Problem: fmt.Sprintf("Invalidations have waited for up to %s, so caches may serve old values.", roughly(age)),
			Advice:  "Run an instance that opens this outbox, or read in its log why delivery fails."}, rows)
	}
	return nil
}

// judgeBooks compares the ledger's tables with the stores in Redis.
func (a *auditor) judgeBooks() {
	if a.books == nil || !a.sawAllKeys() {
		return
	}
	for _, s := range a.stores.sorted() {
		if _, kept := a.books[s.name]; !kept && slices.ContainsFunc(s.all(), (*shard).hasLedger) {
			a.skip(checkLedger, "", "this database has no books of "+s.subject())
		}
	}
	for name, b := range a.books {
		f := Finding{Kind: BooksDiffer, Serious: true, Subject: shown("stock:" + name)}
		switch s := a.stores.byName[name]; {
		case s == nil && a.cfg.CachesOnly:
			continue
		case s == nil:
			a.findings.add(Finding{Kind: MissingStore, Subject: f.Subject,
				Problem: "The database has its books, but this Redis does not have the store.",
				Advice:  "If it belongs here, start its Ledger, which restores it."}, 0)
			continue
		case b.complete == 0:
			f.Problem, f.Advice = "Its Import has not finished.", "Call Import again."
		case !slices.ContainsFunc(s.all(), func(sh *shard) bool { return sh.storeID == b.storeID }):
			f.Problem = "The books belong to another store of this name."
			f.Advice = "Check that this Redis and this database belong together, and read the Ledger's log."
		case s.lostShards(true) == 0 && !slices.ContainsFunc(s.all(), func(sh *shard) bool { return sh.position >= b.booked }):
			f.Problem = "The books have orders that Redis has forgotten, as after a start from an old snapshot."
			f.Advice = "Start its Ledger, which restores them. Until then, let nothing else sell from the store."
		case b.differences > 0:
			f.Problem = fmt.Sprintf("The last reconciliation found SKUs on which Redis and the books disagree: %s.", count(b.differences))
			f.Advice = "The Ledger's log names them. Find which side is wrong."
		default:
			continue
		}
		a.risk(f, 0)
	}
}

func (sh *shard) hasLedger() bool {
	_, consumes := sh.cursors[ledgerConsumer]
	return consumes
}
