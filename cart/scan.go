package cart

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/token"
)

// turnLasts is how long a scan that has died keeps the other instances from scanning.
const turnLasts = 10 * time.Second

var errOthersTurn = errors.New("another instance is scanning")

// scan hands visit the keys of all carts, a page at a time.
func (s *Store) scan(ctx context.Context, visit func(keys []string) error) error {
	layout, err := s.redis.Refresh(ctx)
	if err != nil {
		return err
	}
	for _, primary := range layout {
		if err := s.redis.Scan(ctx, primary, s.keys.pattern(), visit); err != nil {
			return err
		}
	}
	return nil
}

// turn lets one instance scan for all. Scanning twice is harmless, so it only saves work.
type turn struct {
	store      *Store
	key, token string
}

func (s *Store) newTurn(purpose string) turn { return turn{s, s.keys.turn(purpose), token.New()} }

// hold keeps the other instances away for a time from now, or returns errOthersTurn.
func (t turn) hold(ctx context.Context, d time.Duration) error {
	call := turnScript.Call([]string{t.key}, t.token, strconv.FormatInt(d.Milliseconds(), 10))
	held, err := t.store.redis.Do(ctx, call).AsBool()
	if err == nil && !held {
		return errOthersTurn
	}
	return err
}
