package errs_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/errs"
)

func TestAFailureMatchesItsKindItsClassAndItsCause(t *testing.T) {
	down, unknown := errs.New("p: unavailable", errs.ErrUnavailable), errs.New("p: outcome unknown", errs.ErrOutcomeUnknown)
	err := errs.Wrapf(down, "reading: %w", io.EOF)
	assert.EqualError(t, err, "p: unavailable: reading: EOF")
	for _, target := range []error{down, errs.ErrUnavailable, io.EOF} {
		assert.ErrorIs(t, err, target)
	}
	assert.NotErrorIs(t, err, errs.New("q: unavailable", errs.ErrUnavailable))

	err = errs.Relabel(err, unknown)
	assert.ErrorIs(t, err, errs.ErrOutcomeUnknown)
	assert.NotErrorIs(t, err, errs.ErrUnavailable)
	assert.ErrorIs(t, err, io.EOF)
	assert.NoError(t, errs.Wrap(down, nil))
}

func TestAFailureNamesItsKindOnce(t *testing.T) {
	down := errs.New("down", errs.ErrUnavailable)
	assert.EqualError(t, errs.Wrap(down, errs.Wrap(down, io.EOF)), "down: EOF")
	assert.EqualError(t, errs.Wrapf(down, "downloading: %w", io.EOF), "down: downloading: EOF")
}
