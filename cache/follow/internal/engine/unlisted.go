package engine

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/courier"
)

// unlisted is a cache that a table's Map has named, and its Caches have not. Redis has each
// as a field of a hash, so that the clears of every later follower reach it too.
type unlisted struct {
	Table string
	To    courier.Address
}

func (b Bookmark) unlistedKey() string { return b.Key + ":unlisted" }

// loadUnlisted skips what it cannot read. That cache is adopted anew when Map names it.
func (b Bookmark) loadUnlisted(ctx context.Context, tables []*Table) error {
	fields, err := b.do(ctx, b.Client.B().Hgetall().Key(b.unlistedKey()).Build()).AsStrMap()
	if err != nil {
		return fmt.Errorf("read %s from Redis: %w", b.unlistedKey(), err)
	}
	for field := range fields {
		var u unlisted
		if json.Unmarshal([]byte(field), &u) != nil {
			continue
		}
		for _, t := range tables {
			if t.String() == u.Table {
				t.adopt(u.To)
			}
		}
	}
	return nil
}

// saveUnlisted writes them all each time, since Redis may have lost some.
func (b Bookmark) saveUnlisted(ctx context.Context, tables []*Table) error {
	var args []string
	for _, t := range tables {
		for _, to := range t.caches()[len(t.listed):] {
			args = append(args, rueidis.JSON(unlisted{t.String(), to}), "")
		}
	}
	if args == nil {
		return nil
	}
	return b.do(ctx, b.Client.B().Arbitrary("HSET").Keys(b.unlistedKey()).Args(args...).Build()).Error()
}
