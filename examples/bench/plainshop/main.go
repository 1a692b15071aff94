// Command plainshop serves the routes of examples/shop that the benchmark uses,
// without the library: every request goes to MariaDB.
//
//	plainshop -mysql DSN -serve ADDR
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"strconv"

	_ "github.com/go-sql-driver/mysql" // registers the "mysql" driver
)

// maxConnections is that of examples/shop.
const maxConnections = 16

var schema = []string{
	`CREATE TABLE products (id BIGINT PRIMARY KEY, name VARCHAR(100), price_cents BIGINT, revision BIGINT)
		SELECT seq AS id, CONCAT('Almond bagel no. ', seq) AS name, 150 AS price_cents, 1 AS revision FROM seq_1_to_10000`,
	`CREATE TABLE stock (product BIGINT PRIMARY KEY, units BIGINT)`,
	`INSERT INTO stock VALUES (500, 1000000000)`,
	// The key is the limit of one order for each buyer.
	`CREATE TABLE orders (product BIGINT, buyer VARBINARY(128), id VARBINARY(128), units BIGINT, PRIMARY KEY (product, buyer))`,
}

type product struct {
	ID         int64  `json:"id"`
	Name       string `json:"name"`
	PriceCents int64  `json:"price_cents"`
	Revision   int64  `json:"revision"`
}

type order struct {
	State   string `json:"state"`
	Product int64  `json:"product"`
	Units   int64  `json:"units"`
}

func main() {
	dsn := flag.String("mysql", "", "an empty database, as a `DSN`")
	addr := flag.String("serve", "127.0.0.1:0", "the `address` to serve on")
	flag.Parse()
	log.Fatal(serve(*dsn, *addr))
}

func serve(dsn, addr string) error {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	for _, statement := range schema {
		if _, err := db.Exec(statement); err != nil {
			return err
		}
	}
	s := shop{db}
	mux := http.NewServeMux()
	mux.Handle("GET /products/{id}", route(s.product))
	mux.Handle("PUT /products/{id}/price", route(s.setPrice))
	mux.Handle("PATCH /prices", route(s.setPrices))
	mux.Handle("PUT /buyers/{buyer}/orders/{order}", route(s.reserve))
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Printf("Serving on http://%s/\n", listener.Addr())
	return http.Serve(listener, mux)
}

func route[T any](handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer, err := handle(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // it fails only if the client has gone
	}
}

type shop struct{ db *sql.DB }

func (s shop) find(ctx context.Context, id int64) (p product, err error) {
	row := s.db.QueryRowContext(ctx, `SELECT id, name, price_cents, revision FROM products WHERE id = ?`, id)
	err = row.Scan(&p.ID, &p.Name, &p.PriceCents, &p.Revision)
	return p, err
}

func (s shop) change(ctx context.Context, id, cents int64) (product, error) {
	if _, err := s.db.ExecContext(ctx, `UPDATE products SET price_cents = ?, revision = revision + 1 WHERE id = ?`, cents, id); err != nil {
		return product{}, err
	}
	return s.find(ctx, id)
}

func (s shop) product(r *http.Request) (product, error) {
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil {
		return product{}, err
	}
	return s.find(r.Context(), id)
}

func (s shop) setPrice(r *http.Request) (product, error) {
	var wanted product
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err := errors.Join(err, json.NewDecoder(r.Body).Decode(&wanted)); err != nil {
		return product{}, err
	}
	return s.change(r.Context(), id, wanted.PriceCents)
}

func (s shop) setPrices(r *http.Request) (map[int64]product, error) {
	var prices map[int64]int64
	err := json.NewDecoder(r.Body).Decode(&prices)
	changed := map[int64]product{}
	for id, cents := range prices {
		if err == nil {
			changed[id], err = s.change(r.Context(), id, cents)
		}
	}
	return changed, err
}

// reserve takes the stock's row last, so that it is locked for as short a time as can be.
func (s shop) reserve(r *http.Request) (order, error) {
	ctx, o := r.Context(), order{State: "held"}
	if err := json.NewDecoder(r.Body).Decode(&o); err != nil {
		return order{}, err
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return order{}, err
	}
	defer func() { _ = tx.Rollback() }()
	_, err = tx.ExecContext(ctx, `INSERT INTO orders VALUES (?, ?, ?, ?)`, o.Product, r.PathValue("buyer"), r.PathValue("order"), o.Units)
	if err != nil {
		return order{}, err
	}
	result, err := tx.ExecContext(ctx, `UPDATE stock SET units = units - ? WHERE product = ? AND units >= ?`, o.Units, o.Product, o.Units)
	if err != nil {
		return order{}, err
	}
	if changed, err := result.RowsAffected(); changed != 1 {
		return order{}, errors.Join(errors.New("sold out"), err)
	}
	return o, tx.Commit()
}
