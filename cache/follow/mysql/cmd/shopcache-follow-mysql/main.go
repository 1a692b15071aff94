// Shopcache-follow-mysql follows the binary log of MySQL or MariaDB, and invalidates the cached
// rows that change. docs/followers.md is its manual, and -h describes its flags.
package main

import "github.com/shopcache/shopcache/cache/follow/mysql"

func main() { mysql.Main() }
