// Binlog follows the binary log of MySQL or MariaDB and invalidates the cached rows that change,
// whoever changes them. It is the command shopcache-follow-mysql, and docs/followers.md is its manual.
//
// Usage:
//
//	go -C examples run ./binlog -mysql DSN -redis URL -table NAME -key COLUMN -cache NAME
package main

import "github.com/shopcache/shopcache/cache/follow/mysql"

func main() { mysql.Main() }
