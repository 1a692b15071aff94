package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

// catalogQuery describes the tables $2.$3 with all their partitions and children, and the publication $1.
// to_jsonb lets it ask for columns that older servers lack. A domain has the output function of its base, at any depth.
const catalogQuery = `
WITH RECURSIVE family (place, depth, oid) AS (
	SELECT t.place, 0, c.oid
	FROM unnest($2::text[], $3::text[]) WITH ORDINALITY t (schema, name, place)
	JOIN pg_namespace n ON n.nspname = t.schema
	JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.name
	UNION
	SELECT f.place, f.depth + 1, i.inhrelid FROM family f JOIN pg_inherits i ON i.inhparent = f.oid
), published AS MATERIALIZED (
	SELECT c.oid, to_jsonb(p) AS how
	FROM pg_publication_tables p
	JOIN pg_namespace n ON n.nspname = p.schemaname
	JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = p.tablename
	WHERE p.pubname = $1
)
SELECT json_build_object(
	'Publication', (SELECT json_build_object(
		'Version', concat_ws('/', oid, xmin, (SELECT string_agg(d.objid::text, '/' ORDER BY d.objid) FROM pg_depend d
			WHERE d.refclassid = 'pg_publication'::regclass AND d.refobjid = pg_publication.oid AND d.classid = to_regclass('pg_publication_namespace'))),
		'Whole', pubinsert AND pubupdate AND pubdelete AND pubtruncate,
		'ViaRoot', pubviaroot) FROM pg_publication WHERE pubname = $1),
	'Published', (SELECT json_agg(oid::bigint) FROM published),
	'Retained', (SELECT pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn)::bigint FROM pg_replication_slots WHERE slot_name = $1),
	'Standbys', current_setting('synchronous_standby_names'),
	'Relations', (SELECT json_agg(json_build_object(
		'Place', f.place,
		'OID', c.oid::bigint,
		'Name', format('%I.%I', n.nspname, c.relname),
		'Kind', c.relkind,
		'Logged', c.relpersistence = 'p',
		'Published', p.oid IS NOT NULL,
		'Filtered', p.how ->> 'rowfilter' IS NOT NULL,
		'Entry', e.oid::bigint,
		'Version', concat_ws('/', (SELECT xmin FROM pg_type WHERE oid = c.reltype), CASE WHEN e.oid IS NULL THEN c.relfilenode END),
		'Columns', (SELECT json_agg(json_build_object(
			'Name', a.attname,
			'Version', concat_ws('/', a.xmin, (SELECT string_agg(l.enumlabel, '/' ORDER BY l.oid) FROM pg_enum l
				WHERE l.enumtypid IN (y.oid, y.typbasetype, y.typelem))),
			'Type', CASE WHEN y.typtype = 'e' THEN 'enum' WHEN y.typoutput = 'bpcharout'::regproc THEN 'bpchar'
				WHEN y.typoutput = 'byteaout'::regproc THEN 'bytea' ELSE COALESCE(base.typname, y.typname) END,
			'Generated', a.attgenerated <> '',
			'Listed', COALESCE(p.how -> 'attnames' ? a.attname::text, true),
			'InIdentity', c.relreplident = 'f' OR EXISTS (
				SELECT FROM pg_index x
				WHERE x.indrelid = c.oid AND x.indimmediate AND a.attnum = ANY ((x.indkey::int2[])[0:x.indnkeyatts - 1])
				AND (c.relreplident = 'd' AND x.indisprimary OR c.relreplident = 'i' AND x.indisreplident))
			) ORDER BY a.attnum)
			FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid LEFT JOIN pg_type base ON base.oid = y.typbasetype
			WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped)
		) ORDER BY f.place, f.depth, c.oid)
		FROM family f JOIN pg_class c ON c.oid = f.oid JOIN pg_namespace n ON n.oid = c.relnamespace LEFT JOIN published p ON p.oid = c.oid
		LEFT JOIN pg_publication_rel e ON e.prrelid = c.oid AND e.prpubid = (SELECT oid FROM pg_publication WHERE pubname = $1)))`

// catalog is one look at what the stream does not show.
type catalog struct {
	Publication *publication // nil if there is none
	Published   []uint32     // all of its tables
	Retained    int64        // bytes of WAL
	Standbys    string
	Relations   []relation
}

type publication struct {
	Version        string // changes with its options, and when a schema leaves it and comes back
	Whole, ViaRoot bool
}

// relation is a followed table, or one of its partitions or children.
type relation struct {
	Place     int `json:",omitempty"` // of the followed table, from 1
	OID       uint32
	Name      string // quoted
	Kind      string
	Logged    bool
	Published bool
	Filtered  bool
	Entry     uint32 // changes when it leaves the publication and comes back
	// Version changes when it is renamed, which renames its row type, and when it is unlogged, which gives it
	// a new file. So does VACUUM FULL, so the file counts only with no Entry: a table that has one stays logged.
	Version string
	Columns []column
}

type column struct {
	Name string
	// Version changes with every ALTER of the column, also one that rewrites its values and keeps its type.
	// It also has an enum's labels, since renaming one changes rows without writing them.
	Version                       string
	Type                          string
	Generated, Listed, InIdentity bool
}

func (d *database) catalog(ctx context.Context, tables ...*engine.Table) (*catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, engine.QueryTimeout)
	defer cancel()
	var schemas, names []string
	for _, t := range tables {
		schemas, names = append(schemas, t.Schema), append(names, t.Name)
	}
	var text []byte
	if err := d.QueryRowContext(ctx, catalogQuery, d.name, schemas, names).Scan(&text); err != nil {
		return nil, d.unusable(err)
	}
	c := &catalog{}
	if err := json.Unmarshal(text, c); err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return c, nil
}

// family returns the table with that index first, or nothing if it does not exist.
func (c *catalog) family(index int) (found []relation) {
	for _, r := range c.Relations {
		if r.Place == index+1 {
			r.Place = 0
			found = append(found, r)
		}
	}
	return found
}

// shape is a digest that changes whenever a table's rows may have changed behind the stream's back.
func (c *catalog) shape(index int, t *engine.Table) string {
	text, _ := json.Marshal(c.family(index)) // it has only plain fields
	version := ""
	if c.Publication != nil {
		version = c.Publication.Version
	}
	return engine.Digest(t.String(), version, string(text))
}

func (r relation) column(name string) (column, bool) {
	i := slices.IndexFunc(r.Columns, func(c column) bool { return c.Name == name })
	if i < 0 {
		return column{}, false
	}
	return r.Columns[i], true
}
