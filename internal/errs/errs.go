// Package errs makes the errors of every package, so that they match alike.
package errs

import (
	"errors"
	"fmt"
	"strings"
)

// The classes of error that all packages share. Package shopcache exports and describes them.
var (
	ErrInvalid        = errors.New("invalid argument")
	ErrUnavailable    = errors.New("unavailable")
	ErrOutcomeUnknown = errors.New("outcome unknown")
	ErrClosed         = errors.New("closed")
)

// New returns a package's own error, which matches its class as well.
func New(text string, class error) error { return &sentinel{text, class} }

type sentinel struct {
	text  string
	class error
}

func (s *sentinel) Error() string { return s.text }
func (s *sentinel) Unwrap() error { return s.class }

// Failure is an error of some kind with its cause. It matches both.
type Failure struct{ Kind, Cause error }

// Error names the kind once, even if an earlier step has given the cause the same.
func (f *Failure) Error() string {
	kind := f.Kind.Error() + ": "
	return kind + strings.TrimPrefix(f.Cause.Error(), kind)
}

func (f *Failure) Unwrap() []error { return []error{f.Kind, f.Cause} }

// Wrap returns a *Failure, or nil if there is no cause.
func Wrap(kind, cause error) error {
	if cause == nil {
		return nil
	}
	return &Failure{kind, cause}
}

// Wrapf is Wrap with a cause that fmt.Errorf makes.
func Wrapf(kind error, format string, args ...any) error {
	return &Failure{kind, fmt.Errorf(format, args...)}
}

// Relabel gives a *Failure another kind, since what one step did says little about
// what the whole call did. It returns any other error as it is.
func Relabel(err, kind error) error {
	if f, ok := errors.AsType[*Failure](err); ok {
		return &Failure{kind, f.Cause}
	}
	return err
}
