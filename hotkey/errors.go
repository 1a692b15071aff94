package hotkey

import (
	"errors"
	"fmt"
	"strings"

	"github.com/shopcache/shopcache/internal/errs"
)

var (
	// ErrRefused means that a server answered with a refusal, which the error names.
	// Managed services and ACLs often do not allow what Sample needs.
	ErrRefused = errors.New("hotkey: the server refused")
	// ErrUnavailable means that Redis did not answer.
	ErrUnavailable = errs.New("hotkey: unavailable", errs.ErrUnavailable)
	// ErrInvalid means that an argument or the Config was refused.
	ErrInvalid = errs.New("hotkey: invalid argument", errs.ErrInvalid)
	// ErrClosed is returned by calls after Close, and by those that it cuts short.
	ErrClosed = errs.New("hotkey: closed", errs.ErrClosed)
)

// refusedLogin keeps only the first word of the reply, since the rest may quote the password.
func refusedLogin(reply string) error {
	code, _, _ := strings.Cut(reply, " ")
	return fmt.Errorf("%w the connection (%s): check the user, the password and the database", ErrRefused, code)
}
