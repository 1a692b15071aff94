// Package settings checks the Config fields that the packages have in common.
// Each function names the field in its error.
package settings

import (
	"errors"
	"fmt"
	"regexp"
	"time"
)

// MaxDuration keeps sums of durations far from overflow.
const MaxDuration = 10 * 365 * 24 * time.Hour

const maxNameBytes = 128

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// ErrNoClient is the error for a nil client.
var ErrNoClient = errors.New("the Redis client is nil")

// Name checks text that goes into keys, channels or patterns unescaped.
func Name(field, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%s is required", field)
	case len(name) > maxNameBytes:
		return fmt.Errorf("%s has %d bytes; the limit is %d", field, len(name), maxNameBytes)
	case !namePattern.MatchString(name):
		return fmt.Errorf("%s %q may hold only ASCII letters, digits, '_', '.' and '-'", field, name)
	}
	return nil
}

// Duration replaces zero by the default, and otherwise checks the range. The
// floor of a millisecond also catches a bare number meant as seconds.
func Duration(field string, d *time.Duration, fallback time.Duration) error {
	if *d == 0 {
		*d = fallback
	} else if *d < time.Millisecond || *d > MaxDuration {
		return fmt.Errorf("%s is %v; it must be between 1ms and 10 years", field, *d)
	}
	return nil
}

// Count replaces zero by the default, and otherwise checks the range.
func Count[N int | int64](field string, n *N, fallback, limit N) error {
	if *n == 0 {
		*n = fallback
	} else if *n < 0 || *n > limit {
		return fmt.Errorf("%s is %d; it must be between 1 and %d", field, *n, limit)
	}
	return nil
}

// MinReplicas checks the field of that name. Every negative number means the same.
func MinReplicas(n int) error {
	const limit = 100
	if n > limit {
		return fmt.Errorf("MinReplicas is %d; it must be at most %d", n, limit)
	}
	return nil
}
