package hotkey

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/redistest"
)

// fleetConfig has short slices, and a window that no hit leaves during a test.
func fleetConfig(t *testing.T) Config {
	return Config{Name: redistest.Name(t), Window: 20 * time.Second, Slices: 100, Threshold: 100}
}

func TestKeyThatIsHotOnlyAcrossInstancesIsFoundByAll(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		const viral = "{a}:*\x00\xff \"b\""
		cfg, told := fleetConfig(t), make(chan Entry, 8)
		cfg.OnHot = func(e Entry) { told <- e }
		var instances [3]*Detector
		for i := range instances {
			instances[i] = open(t, srv.Client(t), cfg)
		}
		for _, d := range instances[:2] { // the third gets no traffic
			hit(d, "warm", 49)
			hit(d, viral, 50)
		}
		for _, d := range instances {
			eventually(t, "the totals", func() bool {
				return assert.ObjectsAreEqual([]Entry{{viral, 100}, {"warm", 98}}, d.Top(5))
			})
			assert.Equal(t, Entry{viral, 100}, <-told)
		}
		assert.Empty(t, told)
	})
}
