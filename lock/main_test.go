package lock_test

import (
	"flag"
	"os"
	"testing"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(childRedis); url != "" {
		runChild(url, os.Getenv(childName))
		return
	}
	check(flag.Set("test.parallel", "12")) // most tests wait for Redis
	redistest.Main(m)
}
