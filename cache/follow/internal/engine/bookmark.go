package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

// Bookmark keeps the position in Redis, beside the entries that it vouches for.
type Bookmark struct {
	Client  rueidis.Client
	Key     string
	Timeout time.Duration
}

// bookmarkKey is named after the tables and their caches, since a position says nothing about a cache
// that was not followed on the way there. With no name, it is the key of the first release's command.
func bookmarkKey(name string, tables []*Table) string {
	var links []string
	for _, t := range tables {
		for _, to := range t.listed {
			links = append(links, fmt.Sprintf("%q", slices.Concat([]string{t.Schema, t.Name}, t.Columns, []string{to.Cache, to.Filter})))
		}
	}
	slices.Sort(links)
	if name == "" {
		return "binlog:" + Digest(links...)
	}
	return "follow:" + name + ":" + Digest(links...)
}

// Digest is a short name for the texts together.
func Digest(texts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(texts, "")))
	return fmt.Sprintf("%x", sum[:8])
}

// Load returns the zero position if Redis has none that can be read.
func Load[P Position](ctx context.Context, b Bookmark) (P, error) {
	var none, p P
	text, err := b.do(ctx, b.Client.B().Get().Key(b.Key).Build()).AsBytes()
	if err != nil && !rueidis.IsRedisNil(err) {
		return none, fmt.Errorf("read %s from Redis: %w", b.Key, err)
	}
	if json.Unmarshal(text, &p) != nil {
		return none, nil
	}
	return p, nil
}

// Save replaces the position.
func (b Bookmark) Save(ctx context.Context, p Position) error {
	return b.do(ctx, b.Client.B().Set().Key(b.Key).Value(rueidis.JSON(p)).Build()).Error()
}

// Forget removes the position.
func (b Bookmark) Forget(ctx context.Context) error {
	return b.do(ctx, b.Client.B().Del().Key(b.Key).Build()).Error()
}

func (b Bookmark) do(ctx context.Context, command rueidis.Completed) rueidis.RedisResult {
	ctx, cancel := context.WithTimeout(ctx, b.Timeout)
	defer cancel()
	return b.Client.Do(ctx, command)
}
