package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/rueidis"
)

// position is a place between two statements of the log.
type position struct {
	File   string `json:"file"`
	Offset uint32 `json:"offset"`
	// Origin tells apart files of one name, after a reset or on another server.
	Origin origin `json:"origin"`
}

// origin is who began a file of the log, and in which second.
type origin struct {
	Server  uint32 `json:"server"`
	Created uint32 `json:"created"`
}

func (p position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

// bookmark keeps the position in Redis, beside the entries that it vouches for.
type bookmark struct {
	client rueidis.Client
	key    string
}

// newBookmark names the key after the mappings, since a position says nothing
// about a cache that was not followed on the way there.
func newBookmark(client rueidis.Client, mappings []mapping) bookmark {
	var links []string
	for _, m := range mappings {
		for _, name := range m.caches {
			links = append(links, fmt.Sprintf("%q", []string{m.schema, m.table, m.column, name, m.filter.Name}))
		}
	}
	slices.Sort(links)
	digest := sha256.Sum256([]byte(strings.Join(links, "")))
	return bookmark{client, fmt.Sprintf("binlog:%x", digest[:8])}
}

// load returns the zero position if Redis has none that can be read.
func (b bookmark) load(ctx context.Context) (position, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	text, err := b.client.Do(ctx, b.client.B().Get().Key(b.key).Build()).AsBytes()
	if err != nil && !rueidis.IsRedisNil(err) {
		return position{}, fmt.Errorf("read %s from Redis: %w", b.key, err)
	}
	var p position
	if json.Unmarshal(text, &p) != nil || p.File == "" || p.Origin == (origin{}) {
		return position{}, nil
	}
	return p, nil
}

func (b bookmark) save(ctx context.Context, p position) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return b.client.Do(ctx, b.client.B().Set().Key(b.key).Value(rueidis.JSON(p)).Build()).Error()
}
