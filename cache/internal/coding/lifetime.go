package coding

import (
	"math/rand/v2"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/settings"
)

// Lifetimes decides how long rows are cached. Its fields are those of cache.Config, completed.
type Lifetimes struct {
	TTL, MaxTTL, NotFoundTTL, LocalTTL time.Duration
	StaleWhileRevalidate, StaleIfError time.Duration
	Jitter                             float64
	TTLFor                             func(key, value any) time.Duration // may be nil
}

// FreshRange returns the least and the greatest time for which a row is fresh,
// or zeros if it is not to be cached. It may call TTLFor.
func (l *Lifetimes) FreshRange(key entry.Key, row entry.Row) (least, most time.Duration) {
	ttl, above := l.TTL, l.Jitter
	if !row.Found {
		ttl = l.NotFoundTTL
	} else if l.TTLFor != nil {
		if own := l.TTLFor(key.Typed, row.Value); own != 0 {
			ttl = min(own, settings.MaxDuration)
			above = 0
		}
	}
	if ttl < 0 {
		return 0, 0
	}
	return max(scale(ttl, 1-l.Jitter), time.Millisecond), max(scale(ttl, 1+above), time.Millisecond)
}

// draw picks how long a new entry is fresh, and how long Redis keeps it.
// Both are zero for an entry that is not to be cached.
func (l *Lifetimes) draw(key entry.Key, row entry.Row) (fresh, kept time.Duration) {
	least, most := l.FreshRange(key, row)
	if most == 0 {
		return 0, 0
	}
	fresh = least + rand.N(most-least+1)
	return fresh, fresh + l.StaleFor(row.Found)
}

// Shortest returns the least time for which a value is fresh, unless TTLFor says otherwise.
func (l *Lifetimes) Shortest() time.Duration { return scale(l.TTL, 1-l.Jitter) }

// StaleFor returns how long past its TTL an entry is of use.
func (l *Lifetimes) StaleFor(found bool) time.Duration {
	if !found {
		return 0
	}
	return max(l.StaleWhileRevalidate, l.StaleIfError)
}

// InMemory picks how long an entry that is fresh for so long stays in process memory.
func (l *Lifetimes) InMemory(fresh time.Duration) time.Duration {
	return min(fresh, scale(l.LocalTTL, 1-l.Jitter*rand.Float64()))
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
