package ledger

import (
	"context"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock"
)

// ConfirmTx makes a hold end with tx, which must be open in the Ledger's database. After
// nil, the order is sold if tx commits, whenever the process dies and however long tx takes.
// If tx does not commit, the hold stays until its deadline or [stock.Store.Cancel], so the
// transaction can be run again. If it never commits, the units go back on sale when the hold ends.
//
// It pins the hold, and writes one row in tx. It takes no other connection. A running Ledger
// brings the outcome to Redis, usually within milliseconds, and until then Lookup says Held.
//
// After any error, roll tx back. The errors are those of [stock.Store.Confirm], or wrap the
// database's own. As with Confirm, an order that is sold already gives nil, and stays sold.
func (l *Ledger) ConfirmTx(ctx context.Context, tx shopcache.Tx, buyer, orderID string) error {
	if !l.svc.Enter() {
		return stock.ErrClosed
	}
	defer l.svc.Leave()
	if err := sqldb.CheckTx(tx); err != nil {
		return errs.Wrap(stock.ErrInvalid, err)
	}
	return l.court.Confirm(ctx, tx, buyer, orderID)
}
