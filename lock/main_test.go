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
	// Most tests wait, but miniredis runs one script at a time, and more of them would hold up its leases.
	check(flag.Set("test.parallel", "6"))
	redistest.Main(m)
}
