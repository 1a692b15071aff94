package stock_test

import (
	"flag"
	"testing"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) {
	// Many tests wait for a deadline or a sweep, so more of them can run than
	// there are cores. -parallel on the command line still wins.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	redistest.Main(m)
}
