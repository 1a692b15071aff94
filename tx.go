package shopcache

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// Tx is the caller's open transaction. *sql.Tx fits, and so do the transactions of
// sqlx and bun, and GORM's ConnPool. For pgx, see [Pgx].
//
// A *sql.DB fits too, but is refused with ErrInvalid, since each statement would commit by itself.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Pgx makes a Tx of a pgx.Tx. The library does not import pgx. A pool or a connection
// fits too, but is no transaction, so its statements fail with ErrInvalid.
func Pgx[R any](tx interface {
	Exec(ctx context.Context, sql string, args ...any) (R, error)
},
) Tx {
	if tx == nil {
		return nil
	}
	_, isConnection := tx.(interface{ Ping(context.Context) error })
	return pgxTx[R]{tx.Exec, isConnection}
}

type pgxTx[R any] struct {
	exec         func(ctx context.Context, sql string, args ...any) (R, error)
	isConnection bool
}

func (t pgxTx[R]) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if t.isConnection {
		return nil, fmt.Errorf("shopcache: %w: Pgx needs a pgx.Tx, not a pool or a connection", ErrInvalid)
	}
	tag, err := t.exec(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return pgxResult[R]{tag}, nil
}

type pgxResult[R any] struct{ tag R }

func (pgxResult[R]) LastInsertId() (int64, error) {
	return 0, fmt.Errorf("shopcache: PostgreSQL has no last insert ID: %w", errors.ErrUnsupported)
}

func (r pgxResult[R]) RowsAffected() (int64, error) {
	counter, ok := any(r.tag).(interface{ RowsAffected() int64 })
	if !ok {
		return 0, fmt.Errorf("shopcache: a %T does not count rows: %w", r.tag, errors.ErrUnsupported)
	}
	return counter.RowsAffected(), nil
}
