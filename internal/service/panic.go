package service

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// PanicError is a panic in the application's code, on a goroutine that is not the application's.
type PanicError struct {
	message string
	// Stack is that of the goroutine that panicked. It is for the log, and is not part of the message.
	Stack string
}

func (e *PanicError) Error() string { return e.message }

// Recover turns a panic into a *PanicError. It works only as the deferred call itself:
//
//	defer service.Recover(&err, "the load")
func Recover(err *error, where string) {
	if r := recover(); r != nil {
		*err = &PanicError{message: fmt.Sprintf("panic in %s: %v", where, r), Stack: string(debug.Stack())}
	}
}

// StackOf returns the log attribute with the stack of a panic in err. For any
// other error it is the empty attribute, which handlers leave out.
func StackOf(err error) slog.Attr {
	if p, ok := errors.AsType[*PanicError](err); ok {
		return slog.String("stack", p.Stack)
	}
	return slog.Attr{}
}
