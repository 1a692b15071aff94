package cart_test

import (
	"flag"
	"testing"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) {
	check(flag.Set("test.parallel", "12")) // most tests wait for Redis
	redistest.Main(m)
}
