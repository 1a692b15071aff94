package report

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestFigures(t *testing.T) {
	assert.Equal(t, "999", Count(999))
	assert.Equal(t, "1,002,030", Count(1_002_030))
	assert.Equal(t, "12.5%", Percent(1, 8))
	assert.Equal(t, "-", Percent(0, 0))

	var samples []time.Duration
	for ms := 200; ms > 0; ms-- {
		samples = append(samples, time.Duration(ms)*time.Millisecond)
	}
	assert.Equal(t, "100.00 ms", Percentile(samples, 50))
	assert.Equal(t, "198.00 ms", Percentile(samples, 99))
	assert.Equal(t, "200.00 ms", Percentile(samples, 100))
	assert.Equal(t, "-", Percentile(nil, 50))
}
