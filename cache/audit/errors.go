package audit

import (
	"errors"
	"fmt"
)

var (
	// ErrUnavailable means that the audit is incomplete: a primary did not answer,
	// every check was refused, or ctx ended. It comes with a Report of what was seen.
	ErrUnavailable = errors.New("audit: unavailable")
	// ErrInvalid means that the client or the Config was refused. Nothing was changed.
	ErrInvalid = errors.New("audit: invalid argument")
)

func invalid(cause error) error { return fmt.Errorf("%w: %w", ErrInvalid, cause) }

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }
