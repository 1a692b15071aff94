package main

import "github.com/shopcache/shopcache/examples/bench/report"

// headlines are the short table and the chart of the performance page. They show losses as well as wins.
var headlines = []report.Headline{
	{Label: "A local hit", Row: "cache: local hit, 1 goroutine", Peer: "otter with expiry"},
	{Label: "A Redis hit", Row: "cache: Redis hit, JSON, 64 goroutines", Peer: "go-redis/cache"},
	{Label: "A cold fill", Row: "cache: cold fill, JSON, local level on, 64 goroutines", Peer: "go-redis/cache"},
	{Label: "Orders from a crowd", Row: "stock: Deduct, one SKU, 256 goroutines", Peer: "textbook script on rueidis"},
	{Label: "Orders one by one", Row: "stock: Deduct, no crowd, 1 goroutine", Peer: "textbook script on rueidis"},
	{Label: "A cart's update", Row: "cart: Update, 10 lines, 64 goroutines", Peer: "HINCRBY, PEXPIRE and HGETALL on rueidis"},
	{Label: "A free lock", Row: "lock: uncontended, 64 goroutines", Peer: "rueidislock, majority 1"},
	{Label: "The shop's flash sale", Row: "shop: flash sale over HTTP", Peer: "without the library"},
	{Label: "Prices after a lossy failover", Row: "behaviour: an invalidation, then a failover to a replica that was cut off", Peer: "rueidisaside"},
	{Label: "A lock after it", Row: "behaviour of locks: a failover to a replica that was cut off", Peer: "redsync"},
	{Label: "100 units after it", Row: "behaviour of stock: a failover to a replica that was cut off", Peer: "textbook script"},
}
