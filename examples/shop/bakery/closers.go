package bakery

import (
	"errors"
	"slices"
)

// closers closes things in the reverse of the order in which they were made, so
// that each outlasts those that use it.
type closers []func() error

func (c *closers) add(closer func() error) { *c = append(*c, closer) }

func (c *closers) close() (err error) {
	for _, closer := range slices.Backward(*c) {
		err = errors.Join(err, closer())
	}
	return err
}

// closeIf is for a constructor to defer: it undoes the work if that has failed.
func (c *closers) closeIf(err *error) {
	if *err != nil {
		*err = errors.Join(*err, c.close())
	}
}
