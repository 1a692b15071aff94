// Shopcache-follow-postgres follows PostgreSQL by logical replication, and invalidates the cached
// rows that change. docs/followers.md is its manual, and -h describes its flags.
package main

import "github.com/shopcache/shopcache/cache/follow/postgres"

func main() { postgres.Main() }
