package books

import (
	"context"
	"database/sql"
	"maps"
	"slices"

	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// Order returns an order's last event other than a marker's, and the event of its return
// with an ID, as they were at one moment. Either is nil if there is none.
func (b *Books) Order(ctx context.Context, buyer, orderID, returnID string) (last, returned *record.Entry, err error) {
	const named = " WHERE store = ? AND buyer = ? AND order_id = ?"
	err = b.snapshot(ctx, func(ctx context.Context, tx *sql.Tx) error {
		// The sort is left to Go. With ORDER BY, a planner may walk the whole table by its key.
		query := "SELECT record FROM " + events.Name + named + " AND kind <> ? UNION ALL SELECT record FROM " + orders.Name + named
		all, err := b.entries(ctx, tx, query, b.Name, buyer, orderID, string(record.KindBarred), b.Name, buyer, orderID)
		last = nil
		for i := range all {
			if e := &all[i]; e.Kind != record.KindBarred && (last == nil || e.Position > last.Position) {
				last = e
			}
		}
		if err == nil && returnID != "" {
			returned, err = b.request(ctx, tx, requestName{buyer: buyer, orderID: orderID, kind: string(record.KindReturned), id: returnID})
		}
		return err
	})
	return last, returned, err
}

// Request returns a SKU's latest event of a kind with a request ID, or nil.
func (b *Books) Request(ctx context.Context, kind record.Kind, sku, id string) (e *record.Entry, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		e, err = b.request(ctx, b.DB.Pool, requestName{sku: sku, kind: string(kind), id: id})
		return err
	})
	return e, err
}

// requestName is the key of a row in requests.
type requestName struct{ sku, buyer, orderID, kind, id string }

func (b *Books) request(ctx context.Context, on sqldb.Querier, n requestName) (*record.Entry, error) {
	query := "SELECT record FROM " + requests.Name + " WHERE store = ? AND sku = ? AND buyer = ? AND order_id = ? AND kind = ? AND request_id = ?"
	found, err := b.entries(ctx, on, query, b.Name, n.sku, n.buyer, n.orderID, n.kind, n.id)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// insertRequests keeps those of the events that have a request ID. An amendment's is in its order.
func (b *Books) insertRequests(ctx context.Context, tx *sql.Tx, fresh []*stock.Event) error {
	rows := map[requestName][]any{}
	for _, e := range fresh {
		if e.RequestID == "" || e.Kind == stock.KindAmended {
			continue
		}
		n := requestName{buyer: e.Buyer, orderID: e.OrderID, kind: string(e.Kind), id: e.RequestID}
		if e.OrderID == "" {
			n.sku = e.Lines[0].SKU
		}
		if e.Kind == stock.KindReceived { // each sender has IDs of its own
			entry, err := record.ParseEntry(e.Record)
			if err != nil {
				return err
			}
			n.buyer = entry.Move.Peer.ID()
		}
		rows[n] = []any{b.Name, n.sku, n.buyer, n.orderID, n.kind, n.id, e.Position, []byte(e.Record)}
	}
	return b.DB.Insert(ctx, tx, requests, slices.Collect(maps.Values(rows)), b.DB.KeepHigher(requests, "position"))
}
