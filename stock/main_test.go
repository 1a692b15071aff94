package stock_test

import (
	"testing"

	"github.com/shopcache/shopcache/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }
