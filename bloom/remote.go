package bloom

import (
	"context"
	"embed"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

//go:embed lua/*.lua
var sources embed.FS

var (
	statusScript   = command.Join(sources, "header", "status")
	downloadScript = command.Join(sources, "header", "download")
	addScript      = command.Join(sources, "header", "add")
	switchScript   = command.Join(sources, "header", "switch")
	uploadScript   = command.Join(sources, "header", "upload")
)

// maxHeaderChanges bounds the attempts of a call whose header keeps changing.
const maxHeaderChanges = 10

// remote is the filter in Redis.
type remote struct {
	*pipeline.Pipeline
	keys       keyspace
	subscriber *link.Subscriber
	known      atomic.Pointer[header] // as last seen
	furthest   furthest
	logger     *slog.Logger
	latest     atomic.Pointer[status]
	mending    bool // its commands pass the roll call
}

// run runs a script on a header. It returns errChanged if Redis has another.
func (r *remote) run(ctx context.Context, script *command.Script, h header, keys []string, args ...string) ([]string, error) {
	call := script.Call(keys, append([]string{h.raw}, args...)...)
	call.Urgent = r.mending
	call.Durable = !r.mending && script != statusScript && script != downloadScript
	reply, err := r.Do(ctx, call).AsStrSlice()
	switch {
	case command.Replied(err) && strings.Contains(err.Error(), "WRONGTYPE"): // some servers put their own words first
		return nil, ErrUnreadable
	case err != nil:
		return nil, err
	case len(reply) > 0 && reply[0] == "done":
		return reply[1:], nil
	case len(reply) == 2:
		found, err := parseHeader(reply[1])
		if err != nil {
			return nil, err
		}
		r.known.Store(&found)
	}
	return nil, errChanged
}

// onLatest calls try with the known header, and again while that turns out to be old.
func (r *remote) onLatest(try func(header) error) (err error) {
	for range maxHeaderChanges {
		err = try(*r.known.Load())
		if !errors.Is(err, errChanged) {
			break
		}
	}
	return err
}

// status is the stored filter at one moment.
type status struct {
	header
	adds  int64
	whole bool // there is a generation in use, with all its chunks
	now   uint64
}

func (r *remote) status(ctx context.Context) (s status, err error) {
	err = r.onLatest(func(h header) error {
		before := r.furthest.load()
		reply, err := r.run(ctx, statusScript, h, r.keys.withChunks(h.current.bank, h.current.chunks()))
		if len(reply) != 3 {
			return err
		}
		s = status{header: h, whole: h.current.id != 0 && reply[1] == strconv.Itoa(h.current.chunks())}
		s.adds, _ = strconv.ParseInt(reply[0], 10, 64)
		s.now, _ = strconv.ParseUint(reply[2], 10, 64)
		return r.checkProgress(ctx, h, before, s.adds, s.adds)
	})
	if err == nil {
		r.latest.Store(&s)
	}
	return s, err
}

// add sets the hashes' bits in the generation in use, and in the one being built.
// It counts as so many adds.
func (r *remote) add(ctx context.Context, hashes []uint64, adds int) error {
	return r.onLatest(func(h header) error {
		offsets := map[[2]uint64][]byte{}
		for _, g := range [...]generation{h.current, h.next} {
			for _, hash := range hashes {
				for range g.hashes {
					var bit uint64
					bit, hash = g.position(hash)
					chunk := [2]uint64{g.bank, bit / chunkBits}
					offsets[chunk] = append(strconv.AppendUint(offsets[chunk], bit%chunkBits, 10), ' ')
				}
			}
		}
		keys, args := []string{r.keys.settings()}, []string{r.keys.channel(), formatAdd(h.current.id, hashes), strconv.Itoa(adds)}
		for chunk, list := range offsets {
			keys = append(keys, r.keys.chunk(chunk[0], int(chunk[1])))
			args = append(args, string(list))
		}
		before := r.furthest.load()
		reply, err := r.run(ctx, addScript, h, keys, args...)
		if len(reply) != 1 || r.mending {
			return err
		}
		number, _ := strconv.ParseInt(reply[0], 10, 64)
		return r.checkProgress(ctx, h, before, number-1, number)
	})
}

// replace changes the header. It needs the chunks of a generation that comes into
// use, and deletes those of the bank that is then not in use.
func (r *remote) replace(ctx context.Context, old, next header) error {
	keys, needed, channel := []string{r.keys.settings()}, 0, ""
	if next.current != old.current {
		needed, channel = next.current.chunks(), r.keys.channel()
		keys = r.keys.withChunks(next.current.bank, needed)
	}
	keys = append(keys, r.keys.withChunks(1-next.current.bank, maxChunks)[1:]...)
	if next.current.id == 0 {
		keys = append(keys, r.keys.withChunks(0, maxChunks)[1:]...)
	}
	_, err := r.run(ctx, switchScript, old, keys, next.raw, strconv.Itoa(needed), channel, formatSwitch(old, next))
	if err == nil {
		r.known.Store(&next)
	}
	return err
}

// discard gives the whole filter up, so that every instance says "maybe" until a Rebuild.
func (r *remote) discard(ctx context.Context) error {
	return r.onLatest(func(h header) error { return r.replace(ctx, h, newHeader(generation{}, generation{})) })
}
