package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
)

// unlockWithin bounds the clean-up after a migration, which runs even if its ctx has ended.
const unlockWithin = 2 * time.Second

// mysqlLock names the migration lock. Such names are shared by a server's databases, and have at most 64 characters.
const mysqlLock = "LEFT(CONCAT('shopcache.', DATABASE()), 64)"

// prepare brings a schema's tables to this release's version. If they are there
// already, it runs no DDL and takes no lock.
func (db DB) prepare(ctx context.Context, s Schema) error {
	if err := s.check(); err != nil {
		return err
	}
	conn, err := db.Pool.Conn(ctx)
	if err != nil {
		return fmt.Errorf("connecting to the database: %w", err)
	}
	defer func() { _ = conn.Close() }()
	m := migration{db.Kind, conn, s}

	version, err := m.storedVersion(ctx)
	if err != nil && !NoTable(err) {
		return err
	}
	if version == s.version() {
		return m.probe(ctx, conn, s.Tables...)
	}
	if err := m.run(ctx); err != nil {
		return fmt.Errorf("making the tables of %s (a user without that right needs the package's DDL run first): %w", s.Name, err)
	}
	return nil
}

// A migration keeps to one connection, since its lock belongs to that.
type migration struct {
	Kind
	conn   *sql.Conn
	schema Schema
}

// storedVersion returns 0 if the schema has no tables yet, and refuses those of a later release.
func (m migration) storedVersion(ctx context.Context) (int, error) {
	var version int
	_, err := m.Row(ctx, m.conn, "SELECT version FROM "+versions.Name+" WHERE part = ?", []any{m.schema.Name}, &version)
	if err != nil {
		return 0, fmt.Errorf("reading %s: %w", versions.Name, err)
	}
	if version > m.schema.version() {
		return 0, errs.Wrapf(errs.ErrInvalid, "the tables of %s are from a later release: they have version %d, and this release knows up to %d",
			m.schema.Name, version, m.schema.version())
	}
	return version, nil
}

func (m migration) run(ctx context.Context) error {
	if err := m.probeAhead(ctx); err != nil {
		return err
	}
	unlocked := false
	defer func() {
		if !unlocked {
			m.unlock(ctx)
		}
	}()
	if err := m.lock(ctx); err != nil {
		return err
	}
	if err := m.exec(ctx, versions.create(m.Kind)...); err != nil {
		return err
	}
	// Another instance may have done the work while this one waited for the lock.
	version, err := m.storedVersion(ctx)
	if err != nil {
		return err
	}
	if version < m.schema.version() {
		if err := m.exec(ctx, m.schema.statements(m.Kind, version)...); err != nil {
			return err
		}
	}
	if err := m.probe(ctx, m.conn, m.schema.Tables...); err != nil {
		return err
	}
	err = m.exec(ctx, "COMMIT")
	// Only MySQL's lock outlasts the commit, and PostgreSQL would log a ROLLBACK after it as a warning.
	unlocked = err == nil && m.Kind != MySQL
	return err
}

// probeAhead finds a missing right before the first change, which MySQL could not take
// back. MySQL checks the right to a table before it looks whether the table exists.
func (m migration) probeAhead(ctx context.Context) error {
	if m.Kind != MySQL {
		return nil
	}
	statements := []string{versions.probes()[0], versions.probes()[1]}
	for _, table := range m.schema.Tables {
		statements = append(statements, table.probes()...)
	}
	for _, statement := range statements {
		if err := m.exec(ctx, statement); denied.matches(err) {
			return err
		}
	}
	return nil
}

func (k Kind) probe(ctx context.Context, on Querier, tables ...Table) error {
	for _, table := range tables {
		for _, statement := range table.probes() {
			if err := k.Each(ctx, on, statement, nil, func(*sql.Rows) error { return nil }); err != nil {
				return fmt.Errorf("checking %s, which needs SELECT, INSERT, UPDATE and DELETE: %w", table.Name, err)
			}
		}
	}
	return nil
}

// lock waits until no other migration runs in this database. One lock serves all
// schemas, since they share the table of versions.
func (m migration) lock(ctx context.Context) error {
	switch m.Kind {
	case PostgreSQL:
		// Under a stricter isolation, the version would be read as it was before the wait.
		// The number spells "shopcach".
		return m.exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED", "SELECT pg_advisory_xact_lock(8316019239529177960)")
	case MySQL:
		var granted sql.NullInt64
		_, err := m.Row(ctx, m.conn, "SELECT GET_LOCK("+mysqlLock+", 3600)", nil, &granted)
		if err == nil && granted.Int64 != 1 {
			return errors.New("another instance holds the lock on the tables' versions")
		}
		return err
	default:
		return m.exec(ctx, "BEGIN IMMEDIATE")
	}
}

// unlock takes back what was not committed, and frees the lock. A connection that
// may still hold it must not return to the pool.
func (m migration) unlock(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockWithin)
	defer cancel()
	err := m.exec(ctx, m.pick("ROLLBACK", "DO RELEASE_LOCK("+mysqlLock+")", "ROLLBACK"))
	// SQLite fails a ROLLBACK only when there is no transaction, and a database in memory would end with its connection.
	if err != nil && m.Kind != SQLite {
		_ = m.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
}

func (m migration) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := m.conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
