package sqldb

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/errs"
)

// versions has a row for each Schema in the database.
var versions = Table{
	Name:    "shopcache_versions",
	Columns: []Column{Name("part", 63), Int("version")},
	Key:     []string{"part"},
}

// A Schema is the tables of one package.
type Schema struct {
	Name string
	// Tables are as this release needs them. Those that are missing are made, after the Upgrades.
	Tables []Table
	// Upgrades[0] turns version 1 into version 2, and so on. MySQL commits each change to a
	// table by itself, so after a crash an upgrade's statements must be able to run again.
	Upgrades []func(Kind) []string
}

func (s Schema) version() int { return len(s.Upgrades) + 1 }

// DDL returns the statements that Open runs on an empty database of the named kind.
func (s Schema) DDL(kind string) (string, error) {
	k := Kind(kind)
	if !slices.Contains([]Kind{PostgreSQL, MySQL, SQLite}, k) {
		return "", errs.Wrapf(errs.ErrInvalid, "the kind of database must be %q, %q or %q, not %.80q", PostgreSQL, MySQL, SQLite, kind)
	}
	if err := s.check(); err != nil {
		return "", err
	}
	statements := slices.Concat(versions.create(k), s.statements(k, 0))
	return strings.Join(statements, ";\n\n") + ";\n", nil
}

func (s Schema) check() error {
	for _, table := range s.Tables {
		if err := table.check(); err != nil {
			return err
		}
	}
	return CheckIdentifier(s.Name)
}

// statements leads from a version to this release's. Version 0 has no tables.
func (s Schema) statements(k Kind, from int) []string {
	var statements []string
	for version := from; 0 < version && version < s.version(); version++ {
		statements = append(statements, s.Upgrades[version-1](k)...)
		if version+1 < s.version() {
			statements = append(statements, s.record(k, version+1))
		}
	}
	for _, table := range s.Tables {
		statements = append(statements, table.create(k)...)
	}
	return append(statements, s.record(k, s.version()))
}

func (s Schema) record(k Kind, version int) string {
	insert := fmt.Sprintf("INSERT INTO %s (part, version) VALUES ('%s', %d)\n ", versions.Name, s.Name, version)
	return insert + k.KeepHigher(versions, "version")
}
