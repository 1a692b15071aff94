package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

// keyTypes are those that the stream spells as a Loader does.
var keyTypes = []string{"int2", "int4", "int8", "text", "varchar", "bpchar", "citext", "uuid", "enum"}

func (d *database) Check(ctx context.Context, tables []*engine.Table, logger *slog.Logger) error {
	d.logger = logger
	if err := d.checkServer(ctx, logger); err != nil {
		return err
	}
	for _, t := range tables {
		if err := d.findSchema(ctx, t); err != nil {
			return err
		}
	}
	c, err := d.catalog(ctx, tables...)
	if err != nil {
		return err
	}
	problems := []error{d.checkStandbys(c.Standbys), d.checkPublication(c.Publication, tables...)}
	for i, t := range tables {
		problems = append(problems, d.checkTable(t, c.family(i), c.Publication))
	}
	if err := errors.Join(problems...); err != nil {
		return engine.Setupf("%w", err)
	}
	conn, err := d.replicate(ctx)
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}

func (d *database) Recheck(ctx context.Context, t *engine.Table) error {
	c, err := d.catalog(ctx, t)
	if err != nil {
		return err
	}
	if err := errors.Join(d.checkPublication(c.Publication, t), d.checkTable(t, c.family(0), c.Publication)); err != nil {
		return engine.Setupf("%w", err)
	}
	return nil
}

func (d *database) checkServer(ctx context.Context, logger *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	var (
		version, slots     int
		level, keep        string
		standby, slotsFull bool
	)
	err := d.QueryRowContext(ctx, `SELECT current_setting('server_version_num')::int, current_setting('max_replication_slots')::int,
		current_setting('wal_level'), COALESCE(current_setting('max_slot_wal_keep_size', true), ''), pg_is_in_recovery(),
		(SELECT count(*) FROM pg_replication_slots WHERE slot_name <> $1) >= current_setting('max_replication_slots')::int`,
		d.name).Scan(&version, &slots, &level, &keep, &standby, &slotsFull)
	switch {
	case err != nil:
		return d.unusable(err)
	case version < 130000:
		return engine.Setupf("the server is PostgreSQL %d, and must be 13 or later", version/10000)
	case standby:
		return engine.Setupf("the server is a standby; follow its primary")
	case level != "logical":
		return engine.Setupf("the server's wal_level is %s and must be logical. Run this, and restart it: ALTER SYSTEM SET wal_level = logical", level)
	case slotsFull:
		return engine.Setupf("the server has no replication slot free. Run this, and restart it: ALTER SYSTEM SET max_replication_slots = %d", slots+10)
	case keep == "-1":
		logger.Warn("if all followers stop, their slot keeps WAL until the disk is full",
			"slot", d.name, "to_limit_that", "ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf()")
	}
	_, err = d.slot(ctx)
	return err
}

// checkStandbys refuses to be a synchronous standby. A commit would then wait for
// the follower, while the follower waits for the commit to show.
func (d *database) checkStandbys(setting string) error {
	for name := range strings.FieldsFuncSeq(setting, func(r rune) bool { return strings.ContainsRune(`(), "`, r) }) {
		if name == "*" || strings.EqualFold(name, d.name) {
			return fmt.Errorf("the server's synchronous_standby_names has %s, so commits would wait for the follower, and it for them. "+
				"Name the real standbys: ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (standby1, standby2)'; SELECT pg_reload_conf()", name)
		}
	}
	return nil
}

// findSchema takes a missing table to be in the first schema of the search_path.
func (d *database) findSchema(ctx context.Context, t *engine.Table) error {
	if t.Schema != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	return d.QueryRowContext(ctx, `SELECT COALESCE((SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid = to_regclass($1)), current_schema(), 'public')`, quote(t.Name)).Scan(&t.Schema)
}

// checkPublication does not create one, since the application's updates fail once a table with no replica identity is published.
func (d *database) checkPublication(p *publication, tables ...*engine.Table) error {
	switch {
	case p == nil:
		var names []string
		for _, t := range tables {
			names = append(names, quote(t.Schema, t.Name))
		}
		slices.Sort(names)
		return fmt.Errorf("there is no publication %[1]s. Run: CREATE PUBLICATION %[1]s FOR TABLE %[2]s", d.name, strings.Join(slices.Compact(names), ", "))
	case !p.Whole:
		return fmt.Errorf("the publication leaves some changes out. Run: ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate')", d.name)
	case p.ViaRoot:
		return fmt.Errorf("the publication would not show the TRUNCATE of a partition. Run: ALTER PUBLICATION %s SET (publish_via_partition_root = false)", d.name)
	}
	return nil
}

// checkTable gives the replica identities first, since they must be mended first.
func (d *database) checkTable(t *engine.Table, family []relation, p *publication) error {
	if len(family) == 0 {
		return fmt.Errorf("%s: %w; its name is case-sensitive", t, engine.ErrNoTable)
	}
	if err := checkColumns(t, family[0]); err != nil {
		return err
	}
	var problems []error
	for _, r := range family {
		switch {
		case r.Kind == "p": // its rows are in its partitions
		case r.Kind != "r":
			problems = append(problems, fmt.Errorf("%s is a view or a foreign table; follow the tables that hold its rows", r.Name))
		case !r.Logged:
			problems = append(problems, fmt.Errorf("%[1]s is not logged. Run: ALTER TABLE %[1]s SET LOGGED", r.Name))
		default:
			problems = append(problems, checkIdentity(t, r))
			if p != nil && !p.ViaRoot {
				problems = append(problems, d.checkPublished(t, r, family[0]))
			}
		}
	}
	return errors.Join(problems...)
}

func checkColumns(t *engine.Table, r relation) error {
	for _, name := range t.Columns {
		switch c, exists := r.column(name); {
		case !exists:
			return fmt.Errorf("%s has no column %s; its name is case-sensitive", t, name)
		case c.Generated:
			return fmt.Errorf("%s.%s is generated, and the stream leaves it out; use a Map of the columns that it is made from", t, name)
		case t.HasKey() && !slices.Contains(keyTypes, c.Type):
			return fmt.Errorf("%s.%s has the type %s; a key must be an integer, text or a UUID, and anything else needs a Map", t, name, c.Type)
		}
	}
	return nil
}

// checkIdentity checks that the stream has the columns' old values. It then also has those that are stored out of line.
func checkIdentity(t *engine.Table, r relation) error {
	for _, name := range t.Columns {
		if c, _ := r.column(name); !c.InIdentity {
			return fmt.Errorf("the stream would not carry the old value of %[1]s.%[2]s. Run: ALTER TABLE %[1]s REPLICA IDENTITY FULL", r.Name, name)
		}
	}
	return nil
}

func (d *database) checkPublished(t *engine.Table, r, top relation) error {
	entry := r.Name
	if top.Kind == "p" && r.Entry == 0 {
		entry = top.Name // which covers later partitions too
	}
	add := fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s", d.name, entry)
	unlisted := func(name string) bool {
		c, _ := r.column(name)
		return !c.Listed
	}
	switch {
	case !r.Published:
		return fmt.Errorf("%s is not published. Run: %s", r.Name, add)
	case r.Filtered || slices.ContainsFunc(t.Columns, unlisted):
		return fmt.Errorf("the publication leaves out rows or columns of %s. Run: ALTER PUBLICATION %s DROP TABLE %s; %s", r.Name, d.name, entry, add)
	}
	return nil
}
