package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"net"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

const (
	namePrefix   = "shopcache_"
	maxNameBytes = 63
)

// The server's codes for the errors that the follower tells apart.
const (
	codeNoPrivilege = "42501"
	codeNoObject    = "42704"
	codeInUse       = "55006"
	codeNoSlotFree  = "53400"
	codeNoSender    = "53300"
	codeBadBytes    = "22021"
	codeNoCharacter = "22P05"
	classLogin      = "28"
)

// session makes values read the same on every server, and a rebuild fail where it would miss rows.
// With many partitions, JIT would take seconds to compile each look at the catalog.
var session = map[string]string{
	"client_encoding": "UTF8", "DateStyle": "ISO", "TimeZone": "UTC", "bytea_output": "hex", "row_security": "off", "jit": "off",
}

// database implements engine.Database.
type database struct {
	*sql.DB
	cfg *pgx.ConnConfig
	// name is that of the slot, the publication and the connections. It needs no quotes.
	name   string
	logger *slog.Logger // from Check, which comes before any stream
}

func openDatabase(field, address, name string) (*database, error) {
	name = namePrefix + strings.NewReplacer(".", "_", "-", "_").Replace(strings.ToLower(name))
	if len(name) > maxNameBytes {
		return nil, fmt.Errorf("the follower's name has more than %d bytes", maxNameBytes-len(namePrefix))
	}
	// The parser's errors can quote the password. So can later ones, if part of it was taken for a host or a database.
	address = strings.TrimSpace(address)
	cfg, err := pgx.ParseConfig(address)
	if err != nil || address == "" || swallowsPassword(cfg) {
		return nil, fmt.Errorf("%s: want postgres://user:password@host:port/database[?option=value], with the password percent-encoded", field)
	}
	maps.DeleteFunc(cfg.RuntimeParams, func(param, _ string) bool { return param != "search_path" && param != "options" })
	maps.Copy(cfg.RuntimeParams, session)
	cfg.RuntimeParams["application_name"] = name
	return &database{DB: stdlib.OpenDB(*cfg), cfg: cfg, name: name}, nil
}

// swallowsPassword reports a URL that was cut in the wrong place, or an empty value that took the next pair, as in "dbname= password=x".
func swallowsPassword(cfg *pgx.ConnConfig) bool {
	return strings.Contains(cfg.Host+cfg.Database, "@") || strings.Contains(cfg.Host+cfg.Database+cfg.User, "password=")
}

func (d *database) Address() string {
	return net.JoinHostPort(d.cfg.Host, strconv.Itoa(int(d.cfg.Port))) + "/" + d.cfg.Database
}

func (d *database) Keys(ctx context.Context, t *engine.Table) iter.Seq2[string, error] {
	query := fmt.Sprintf("SELECT %[1]s::text FROM %[2]s WHERE %[1]s IS NOT NULL", quote(t.Columns[0]), quote(t.Schema, t.Name))
	return func(yield func(string, error) bool) {
		for key, err := range engine.Keys(ctx, d.DB, query) {
			if errorCode(err) == codeNoPrivilege {
				err = fmt.Errorf("%w. Run: GRANT SELECT (%s) ON %s TO %s", err, quote(t.Columns[0]), quote(t.Schema, t.Name), quote(d.cfg.User))
			}
			if !yield(key, err) {
				return
			}
		}
	}
}

// unusable leaves out the user if there is no password: with the colon mistyped, that is part of the user.
func (d *database) unusable(err error) error {
	if connecting, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		err = connecting.Unwrap()
	}
	if d.cfg.Password == "" && strings.HasPrefix(errorCode(err), classLogin) {
		err = errors.New("access denied to a user with no password; the address starts with postgres://user:password@")
	}
	return fmt.Errorf("cannot use the database at %s: %w", d.Address(), err)
}

// errorCode returns the server's code for an error, or "".
func errorCode(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

func quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }
