package audit

import "github.com/shopcache/shopcache/internal/errs"

var (
	// ErrUnavailable means that the audit is incomplete: a primary did not answer,
	// every check was refused, or ctx ended. It comes with a Report of what was seen.
	ErrUnavailable = errs.New("audit: unavailable", errs.ErrUnavailable)
	// ErrInvalid means that the client or the Config was refused. Nothing was changed.
	ErrInvalid = errs.New("audit: invalid argument", errs.ErrInvalid)
)
