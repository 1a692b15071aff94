package cart_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// buffers lends out strings as Fiber does: their bytes change after the request.
type buffers [][]byte

func (b *buffers) lend(text string) string {
	buffer := []byte(text)
	*b = append(*b, buffer)
	return unsafe.String(unsafe.SliceData(buffer), len(buffer))
}

func (b *buffers) reuse() {
	for _, buffer := range *b {
		copy(buffer, strings.Repeat("x", len(buffer)))
	}
}

func TestResultsAndErrorsOutliveTheCallersBuffers(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		var b buffers
		first := s.update(b.lend("guest"), cart.Add(b.lend("bun"), 99).WithVariant(b.lend("v")).WithAttributes(b.lend("p")))
		_, err := s.Update(t.Context(), b.lend("guest"), cart.Add(b.lend("bun"), 1).WithVariant(b.lend("v")))
		merged := s.merge(b.lend("guest"), b.lend("ada"), cart.MergeMode(b.lend("add")))
		b.reuse()
		assert.Equal(t, "bun/v=99(p)", brief(first.Lines))
		assert.Equal(t, &cart.RefusalError{Reason: cart.ErrQuantityLimit, SKU: "bun", Variant: "v", Requested: 100, Limit: 99}, err)
		assert.Equal(t, "bun/v=99(p)", brief(merged.Cart.Lines))

		merged.Cart.Lines[0].Quantity = 1
		s.holds("ada", "bun/v=99(p)")
	})
}

func TestACommandThatOutlivesItsCallerKeepsItsOwner(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		db := newDatabase()
		s := open(t, srv, cart.Config{Database: db})
		s.get("ada")
		ctx, leave := context.WithCancel(t.Context())
		left, sent := make(chan struct{}), make(chan struct{})
		s.onNext("update", func(_ []string, send func()) error {
			leave()
			<-left
			send()
			close(sent)
			return nil
		})
		var b buffers
		_, err := s.Update(ctx, b.lend("ada"), cart.Once(b.lend("r")), cart.Add(b.lend("bun"), 1))
		require.ErrorIs(t, err, cart.ErrOutcomeUnknown)
		b.reuse()
		close(left)
		<-sent
		s.flush()
		assert.Contains(t, db.row("ada").Data, "\nbun: 1 ")
	})
}

// hooked is a Database made of functions.
type hooked struct {
	load func(owners []string) []cart.Record
	save func(records []cart.Record)
}

func (h hooked) Load(_ context.Context, owners []string) ([]cart.Record, error) {
	return h.load(owners), nil
}

func (h hooked) Save(_ context.Context, records []cart.Record) error {
	h.save(records)
	return nil
}

func TestALoadThatOutlivesItsCallerKeepsItsOwner(t *testing.T) {
	t.Parallel()
	ctx, leave := context.WithCancel(t.Context())
	left, asked := make(chan struct{}), make(chan []string, 1)
	s := open(t, redistest.Start(t, redistest.Mini), cart.Config{Database: hooked{load: func(owners []string) []cart.Record {
		leave()
		<-left
		asked <- slices.Clone(owners)
		return nil
	}}})
	var b buffers
	_, err := s.Get(ctx, b.lend("ada"))
	assert.ErrorIs(t, err, context.Canceled)
	assert.NotErrorIs(t, err, cart.ErrUnavailable)
	b.reuse()
	close(left)
	assert.Equal(t, []string{"ada"}, <-asked)
}

func TestTheDatabaseMayReuseWhatItGetsAndGives(t *testing.T) {
	t.Parallel()
	var b buffers
	s := open(t, redistest.Start(t, redistest.Mini), cart.Config{Database: hooked{
		load: func(owners []string) []cart.Record {
			clear(owners)
			return []cart.Record{{Owner: b.lend("ada"), Version: 1, Data: b.lend(bunCart(1, time.Now()))}}
		},
		save: func(records []cart.Record) { clear(records) },
	}})
	s.intercept(func(script string, _ []string, send func()) error {
		if script == "get" {
			b.reuse()
		}
		send()
		return nil
	})
	s.holds("ada", "bun=2")
	s.update("ada", cart.Add("bun", 1))
	s.flush()
	assert.Zero(t, s.Stats().Backlog)
}
