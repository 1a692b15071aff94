package cache_test

import (
	"flag"
	"testing"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) {
	// Most tests wait for a lease or a heartbeat, so more of them can run than
	// there are cores. But miniredis runs one script at a time, and too many would
	// hold up its leases. -parallel on the command line still wins.
	check(flag.Set("test.parallel", "8"))
	redistest.Main(m)
}
