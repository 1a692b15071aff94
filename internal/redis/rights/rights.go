// Package rights has the least ACL of each part, for the audit to check a user against.
// A test keeps it equal to what is in docs/operations.md.
package rights

// Shared names the rules that every part needs.
const Shared = "Every client"

// Rules has the words of ACL SETUSER for each part.
var Rules = map[string]string{
	Shared:    "+ping +eval +evalsha +time +client|tracking +cluster|slots +cluster|shards +asking +info +wait +subscribe +unsubscribe +publish +hmget +hset +hdel +hincrby +hgetall",
	"cache":   "~cache:* &cache:* +get +set +del +unlink +pexpire +pttl +scan +pubsub|numsub +zadd +zcard +zrem +zremrangebyscore",
	"bloom":   "~bloom:* &bloom:* +get +set +del +unlink +exists +touch +setbit +setrange +bitop",
	"hotkey":  "~hotkey:* +get +set +exists +pexpire +zincrby +zrevrange +zremrangebyrank +zunionstore",
	"lock":    "~lock:* &lock:* +get +set +del +exists +pttl +scan +zadd +zcard +zrange +zrangebyscore +zrem +zscore",
	"stock":   "~stock:* &stock:* +scan +get +mget +set +mset +del +unlink +pexpire +pttl +persist +hget +hvals +lindex +ltrim +rpush +xadd +xrange +xtrim +zadd +zcard +zrangebylex +zrangebyscore +zrem +zremrangebyscore",
	"cart":    "~cart:* &cart:* +get +getrange +set +del +unlink +exists +persist +pexpire +pttl +scan +zadd +zcard +zrangebyscore +zrem +zscore",
	"limiter": "~gate:* &gate:* +hget +hlen +unlink +zadd +zcard +zmscore +zrangebyscore +zrem +zremrangebyrank +zremrangebyscore +zscore",
	"room":    "~gate:* &gate:* +zadd +zcard +zmscore +zrange +zrangebyscore +zrank +zrem +zscore",
}

// Invalidators has what an outbox and a follower do with their own keys, by the first word of those keys.
// They also need the Rules of their caches and filters, which have all of these commands.
var Invalidators = map[string]string{
	"outbox": "~outbox:* +get +set",
	"follow": "~follow:* +get +set +del",
	"binlog": "~binlog:* +get +set +del",
}
