package engine

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/shopcache/shopcache/cache/internal/courier"
	"github.com/shopcache/shopcache/cache/internal/ref"
)

type step int

func (s step) String() string { return strconv.Itoa(int(s)) }

func TestTheDelayLineIsBounded(t *testing.T) {
	line := newDelayLine()
	require.NoError(t, line.push(t.Context(), Change{bytes: maxWaitingBytes + 1}, time.Now()))

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, line.push(ctx, Change{}, time.Now()), context.DeadlineExceeded)

	line.popDue()
	assert.NoError(t, line.push(t.Context(), Change{}, time.Now()))
}

func TestReadingWaitsWhileTooMuchIsHeld(t *testing.T) {
	var held holding
	big := Change{Commit: Commit{Number: 1}, bytes: maxHeldBytes}
	big.AddWhole(errors.New("any"), new(Table))
	held.add(big)
	held.release(func(Commit) bool { return false })

	changes := make(chan Change, 1)
	changes <- Change{}
	require.NoError(t, held.receive(t.Context(), changes, time.Millisecond))
	assert.Len(t, changes, 1)
}

// Commits show in any order. Each is released at its first look after that, and the position is the last of an unbroken run.
func TestThePositionStopsAtACommitThatDoesNotShow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			held           holding
			to             courier.Address
			shows, cleared []bool
			position       = step(-1)
		)
		t.Repeat(map[string]func(*rapid.T){
			"stream": func(*rapid.T) {
				c := Change{Commit: Commit{"s", uint64(len(shows))}, UpTo: step(len(shows))}
				c.add(to, ref.Key, c.UpTo.String())
				held.add(c)
				shows, cleared = append(shows, false), append(cleared, false)
			},
			"show": func(t *rapid.T) {
				if len(shows) > 0 {
					shows[rapid.IntRange(0, len(shows)-1).Draw(t, "commit")] = true
				}
			},
			"look": func(t *rapid.T) {
				batch := held.release(func(c Commit) bool { return shows[c.Number] })
				for _, key := range batch.parcel(to).Keys {
					i, _ := strconv.Atoi(key)
					cleared[i] = true
				}
				if batch.UpTo != nil {
					position = batch.UpTo.(step)
				}
				require.Equal(t, shows, cleared)
				require.Equal(t, step(slices.Index(append(slices.Clone(shows), false), false)-1), position)
			},
		})
	})
}
