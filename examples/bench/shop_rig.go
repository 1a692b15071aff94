package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/internal/testkit/dbserver"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

// The programs that a shopRig builds.
const (
	libraryShop = "shop"
	plainShop   = "plainshop"
)

var shopURL = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`)

// A shopRig is MariaDB and the built shops. They take a while to make, so the first
// turn that needs them does that for all.
type shopRig struct {
	dir     string
	mariadb *dbserver.Server
	admin   *sql.DB
}

func mariadbVersion(ctx context.Context) string {
	path, _ := proctest.Lookup("mariadbd")
	text, _ := output(exec.CommandContext(ctx, path, "--version"))
	return cmp.Or(regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(text), "not installed")
}

func (r *shopRig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *shopRig) prepare(ctx context.Context) error {
	if r.admin != nil {
		return nil
	}
	r.close() // what a failed attempt left
	var err error
	r.mariadb, err = dbserver.MariaDB(ctx, "--innodb-log-file-size=96M", // the server's own default
		"--server-id=1", "--log-bin=bin", "--binlog-format=ROW", "--binlog-row-metadata=FULL")
	if err != nil {
		return err
	}
	if r.dir, err = os.MkdirTemp("", "bench-shop-"); err != nil {
		return err
	}
	if err := r.build(ctx); err != nil {
		return err
	}
	r.admin, err = sql.Open(r.mariadb.Driver, r.mariadb.DSN(dbserver.User, ""))
	return err
}

func (r *shopRig) build(ctx context.Context) error {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/shopcache/shopcache").Output()
	if err != nil {
		return fmt.Errorf("find the repository, in which the shop's rows must run: %w", err)
	}
	for program, module := range map[string]string{libraryShop: "examples", plainShop: "examples/bench"} {
		dir := filepath.Join(strings.TrimSpace(string(root)), module)
		if _, err := output(exec.CommandContext(ctx, "go", "-C", dir, "build", "-o", r.path(program), "./"+program)); err != nil {
			return fmt.Errorf("build %s: %w", program, err)
		}
	}
	return nil
}

func (r *shopRig) close() {
	if r.admin != nil {
		_ = r.admin.Close() // the server is about to be killed
	}
	if r.mariadb != nil {
		r.mariadb.Close()
	}
	_ = os.RemoveAll(r.dir) // with no dir it does nothing
	*r = shopRig{}
}

// open starts a program on an empty database, to serve for the turn.
func (r *shopRig) open(t *harness.Turn, program string) (shopClient, error) {
	ctx := t.Context()
	if err := r.prepare(ctx); err != nil {
		return shopClient{}, err
	}
	if _, err := r.admin.ExecContext(ctx, "CREATE OR REPLACE DATABASE shop"); err != nil {
		return shopClient{}, err
	}
	args := []string{"-mysql", r.mariadb.DSN(dbserver.User, "shop") + "?interpolateParams=true", "-serve", "127.0.0.1:0"}
	if program == libraryShop {
		args = append(args, "-redis", t.Addr())
	}
	shop, url, err := startProcess(ctx, exec.Command(r.path(program), args...), r.path("shop.log"), shopURL)
	if err != nil {
		return shopClient{}, err
	}
	closeWithTurn(t, shop.kill)
	client := newShopClient(t, url)
	if program == plainShop {
		return client, nil
	}
	return client, waitUntil("the shop subscribed and had its filter", func() (bool, error) {
		stats, err := client.stats()
		return stats.Prices.Subscribed && stats.Filter.Ready, err
	})
}

// queries returns how many statements that read or change rows MariaDB has run, for anyone.
func (r *shopRig) queries(ctx context.Context) (total float64, err error) {
	for _, kind := range []string{"select", "insert", "update", "delete"} {
		var name string
		var count float64
		if err := r.admin.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Com_"+kind+"'").Scan(&name, &count); err != nil {
			return 0, fmt.Errorf("count MariaDB's queries: %w", err)
		}
		total += count
	}
	return total, nil
}
