// This is one instance of a shop, written to the first release's manual. The test builds it
// against that release and against today's library. It serves net/rpc on its standard input
// and output, and shuts down when the input ends.
//
// Its arguments are the address of Redis and the DSN of a MariaDB.
package main

import (
	"context"
	"database/sql"
	"io"
	"iter"
	"log"
	"net/rpc"
	"os"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/redis/rueidis"
)

// patience keeps a busy machine from looking like a Redis that is down.
const patience = time.Minute

var ctx = context.Background()

// none is the argument or reply of a call that has none.
type none = bool

func main() {
	client := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: os.Args[1:2], Username: "shop", Password: "secret"}))
	db := must(sql.Open("mysql", os.Args[2]))
	db.SetMaxIdleConns(16)

	catalog, sale, carts, jobs := openCatalog(client, db), openSale(client, db), openCarts(client, db), openJobs(client)
	check(rpc.Register(catalog))
	check(rpc.Register(sale))
	check(rpc.Register(carts))
	check(rpc.Register(jobs))
	rpc.ServeConn(struct {
		io.ReadCloser
		io.Writer
	}{os.Stdin, os.Stdout})

	for _, part := range []io.Closer{jobs.locks, carts.store, sale.store, catalog.products, catalog.filter, catalog.detector} {
		check(part.Close())
	}
}

// column yields the one column of a query.
func column(db *sql.DB, query string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		rows, err := db.Query(query)
		if err != nil {
			yield("", err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			var text string
			if err := rows.Scan(&text); !yield(text, err) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield("", err)
		}
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
