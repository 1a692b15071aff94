package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	_ "github.com/go-sql-driver/mysql" // registers the "mysql" driver

	"github.com/shopcache/shopcache/examples/bench/harness"
)

// The programs that a shopRig builds.
const (
	libraryShop = "shop"
	plainShop   = "plainshop"
)

var (
	mariadbReady = regexp.MustCompile(`ready for connections`)
	shopURL      = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`)
)

// A shopRig is MariaDB and the built shops. They take a while to make, so the first
// turn that needs them does that for all.
type shopRig struct {
	dir     string
	mariadb *process
	dsn     string // with no database
	admin   *sql.DB
}

// findMariaDB also looks where Debian keeps servers.
func findMariaDB() (string, error) {
	for _, name := range []string{"mariadbd", "/usr/sbin/mariadbd"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("mariadbd is not installed")
}

func mariadbVersion(ctx context.Context) string {
	path, _ := findMariaDB()
	text, _ := output(exec.CommandContext(ctx, path, "--version"))
	return cmp.Or(regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(text), "not installed")
}

func (r *shopRig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *shopRig) prepare(ctx context.Context) error {
	if r.admin != nil {
		return nil
	}
	r.close() // what a failed attempt left
	server, err := findMariaDB()
	if err != nil {
		return err
	}
	if r.dir, err = os.MkdirTemp("", "bench-shop-"); err != nil {
		return err
	}
	if err := r.build(ctx); err != nil {
		return err
	}
	return r.startMariaDB(ctx, server)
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

func (r *shopRig) startMariaDB(ctx context.Context, server string) error {
	common := []string{"--no-defaults", "--datadir=" + r.path("data"), "--tmpdir=" + r.dir}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	install := slices.Concat(common, []string{"--auth-root-authentication-method=normal", "--skip-test-db"})
	if _, err := output(exec.CommandContext(ctx, "mariadb-install-db", install...)); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	if err := listener.Close(); err != nil {
		return err
	}
	cmd := exec.Command(server, slices.Concat(common, []string{
		"--bind-address=127.0.0.1", "--port=" + port, "--socket=s", "--pid-file=" + r.path("pid"),
		"--server-id=1", "--log-bin=bin", "--binlog-format=ROW", "--binlog-row-metadata=FULL",
	})...)
	if r.mariadb, _, err = startProcess(ctx, cmd, r.path("mariadb.log"), mariadbReady); err != nil {
		return err
	}
	r.dsn = "root@tcp(127.0.0.1:" + port + ")/"
	r.admin, err = sql.Open("mysql", r.dsn)
	return err
}

func (r *shopRig) close() {
	if r.admin != nil {
		_ = r.admin.Close() // the server is about to be killed
	}
	if r.mariadb != nil {
		r.mariadb.kill()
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
	args := []string{"-mysql", r.dsn + "shop?interpolateParams=true", "-serve", "127.0.0.1:0"}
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
