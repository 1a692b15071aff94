package service

import (
	"math/rand/v2"
	"time"
)

// Backoff returns the pause after so many failures in a row: from about 50 ms,
// doubling up to about two seconds.
func Backoff(failures int) time.Duration {
	pause := min(25*time.Millisecond<<min(failures, 7), 2*time.Second)
	return pause/2 + rand.N(pause/2)
}
