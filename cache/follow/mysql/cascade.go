package mysql

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

var errHiddenCascade = errors.New("a delete may have cascaded through a foreign key that the user may not see")

// cascade is one column of a foreign key whose actions change rows behind the log's back.
type cascade struct {
	constraint         string
	child, parent      name
	column             string // of the parent
	onDelete, onUpdate bool
}

func (c cascade) cause() error {
	return fmt.Errorf("a change to %s may have cascaded through the foreign key %s", c.parent, c.constraint)
}

// reach has the foreign keys that can change a table, also through other tables.
type reach struct {
	cascades []cascade
	// hidden are the tables on the way whose foreign keys the user may not see in full.
	hidden []name
}

// reaches has the reach of each followed table.
type reaches struct{ byTable sync.Map }

func (r *reaches) of(t *engine.Table) reach {
	stored, _ := r.byTable.Load(t)
	found, _ := stored.(reach)
	return found
}

func (d *database) loadReach(ctx context.Context, t *engine.Table) error {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	var all reach
	tables := []name{nameOf(t)}
	for i := 0; i < len(tables); i++ {
		found, whole, err := d.cascadesInto(ctx, tables[i])
		if err != nil {
			return fmt.Errorf("read the foreign keys of %s: %w", tables[i], err)
		}
		if !whole {
			all.hidden = append(all.hidden, tables[i])
		}
		for _, c := range found {
			if !slices.Contains(tables, c.parent) {
				tables = append(tables, c.parent)
			}
		}
		all.cascades = append(all.cascades, found...)
	}
	d.reaches.byTable.Store(t, all)
	return nil
}

// cascadesInto also reports whether it has seen all foreign keys. MariaDB shows a key's rules with one
// kind of grant and its parent with another, both only with a grant on the database, and neither for SELECT alone.
func (d *database) cascadesInto(ctx context.Context, child name) (found []cascade, whole bool, err error) {
	const keyColumns = `(SELECT DISTINCT constraint_name, referenced_table_schema, referenced_table_name, referenced_column_name
		FROM information_schema.key_column_usage WHERE table_schema = ? AND table_name = ? AND referenced_table_name IS NOT NULL) k`
	var unexplained int
	err = d.QueryRowContext(ctx, `SELECT (SELECT COUNT(*) FROM `+keyColumns+`), COUNT(*) > 0 FROM information_schema.columns
		WHERE table_schema = ? AND table_name = ? AND privileges <> 'select'`, child.schema, child.table, child.schema, child.table).Scan(&unexplained, &whole)
	if err != nil {
		return nil, false, err
	}
	rows, err := d.QueryContext(ctx, `SELECT r.constraint_name, r.delete_rule IN ('CASCADE', 'SET NULL'), r.update_rule IN ('CASCADE', 'SET NULL'),
			COALESCE(k.referenced_table_schema, ''), COALESCE(k.referenced_table_name, ''), COALESCE(k.referenced_column_name, '')
		FROM information_schema.referential_constraints r LEFT JOIN `+keyColumns+` ON k.constraint_name = r.constraint_name
		WHERE r.constraint_schema = ? AND r.table_name = ?`, child.schema, child.table, child.schema, child.table)
	if err != nil {
		return nil, false, err
	}
	defer rows.Close()
	for rows.Next() {
		c := cascade{child: child}
		if err := rows.Scan(&c.constraint, &c.onDelete, &c.onUpdate, &c.parent.schema, &c.parent.table, &c.column); err != nil {
			return nil, false, err
		}
		if c.column != "" {
			unexplained--
		}
		switch {
		case !c.onDelete && !c.onUpdate:
		case c.column == "":
			whole = false
		default:
			found = append(found, c)
		}
	}
	return found, whole && unexplained == 0, rows.Err()
}

func (d *database) warnOfCascades(t *engine.Table, logger *slog.Logger) {
	reach := d.reaches.of(t)
	for _, c := range reach.cascades {
		logger.Warn("a foreign key cascades into the table, and the log does not show those rows, so each cascade clears its caches",
			"table", t.String(), "from", c.parent.String(),
			"to_avoid_that", fmt.Sprintf("ALTER TABLE %s DROP FOREIGN KEY %s, and add it again with no action", c.child.quoted(), quote(c.constraint)))
	}
	for _, n := range reach.hidden {
		logger.Warn("the user may not see whether a foreign key cascades into a table, and so can miss such changes",
			"table", n.String(), "run", d.grant("REFERENCES ON "+quote(n.schema)+".*"))
	}
}
