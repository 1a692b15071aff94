package gate_test

import (
	"testing"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }
