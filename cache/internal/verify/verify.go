// Package verify compares entries in Redis with the source, and tells a writer
// that forgot to invalidate from one that is about to.
package verify

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/coding"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/fetch"
	"github.com/shopcache/shopcache/cache/internal/invalidation"
	"github.com/shopcache/shopcache/cache/internal/peers"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/cache/internal/report"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

// chunkKeys is how many entries are held at a time. They can be large, and readers queue behind them.
const chunkKeys = 64

// Verifier checks the entries of one Loader.
type Verifier struct {
	Fetcher *fetch.Fetcher
	Redis   *remote.Redis
	Bus     *invalidation.Bus
	Coder   *coding.Coder
	Report  *report.Reporter
	// Grace is how long a writer has between its commit and its last invalidation.
	Grace time.Duration
	// Closing cuts the wait for that short.
	Closing context.Context
}

// Check returns how many of the keys it compared, and those whose entries are wrong.
// On a failure it returns what it could check, and the first error.
func (v *Verifier) Check(ctx context.Context, keys []entry.Key) (checked int, wrong []entry.Key, err error) {
	var suspects []entry.Key
	seen := map[string]uint64{}
	for chunk := range slices.Chunk(keys, chunkKeys) {
		n, failure := v.compare(ctx, chunk, 0, func(key entry.Key, e entry.Entry) {
			suspects = append(suspects, key)
			seen[key.ID] = digest(e)
		})
		checked += n
		err = cmp.Or(err, failure)
		if cacheerr.Lasting(failure) {
			break
		}
	}
	v.Report.Counts.Checked.Add(int64(checked))
	if len(suspects) == 0 {
		return checked, nil, err
	}

	// An entry that a writer was about to invalidate is gone or replaced after this.
	waiting, cancel := service.Either(ctx, v.Closing)
	defer cancel()
	if !service.Sleep(waiting, v.Grace) {
		return checked, nil, v.Fetcher.Admit(ctx)
	}
	for chunk := range slices.Chunk(suspects, chunkKeys) {
		failure := v.eachEntry(ctx, chunk, func(key entry.Key, e entry.Entry) {
			if digest(e) == seen[key.ID] {
				wrong = append(wrong, key)
			}
		})
		err = cmp.Or(err, failure)
	}
	if len(wrong) > 0 {
		v.Report.Counts.Differed.Add(int64(len(wrong)))
		v.Report.Logger.WarnContext(ctx, "entries differ from the source", "count", len(wrong), "key", wrong[0].ID)
	}
	return checked, wrong, err
}

// digest tells one fill of an entry from another, even of the same value.
func digest(e entry.Entry) uint64 { return xxhash.Sum64String(e.Content) }

// compare loads the keys whose entries stay fresh for longer than given, and reports each entry that differs.
func (v *Verifier) compare(ctx context.Context, keys []entry.Key, fresh time.Duration, differs func(entry.Key, entry.Entry)) (checked int, err error) {
	var (
		requests []fetch.Request
		entries  []entry.Entry
		rows     []entry.Row
	)
	err = v.eachEntry(ctx, keys, func(key entry.Key, e entry.Entry) {
		stored := v.Coder.Open(key.ID, e)
		if v.Redis.FreshFor(stored.Entry) <= fresh {
			return
		}
		if row, ok := v.Coder.Decode(ctx, key.ID, stored); ok {
			requests = append(requests, fetch.Request{Key: key})
			entries = append(entries, e)
			rows = append(rows, row)
		}
	})
	v.Fetcher.ReadSource(ctx, requests)
	for i, r := range requests {
		err = cmp.Or(err, r.Outcome.Err)
		if r.Outcome.Err != nil || r.Outcome.Degraded {
			continue
		}
		checked++
		if !v.Coder.Same(rows[i], r.Outcome.Row) {
			differs(r.Key, entries[i])
		}
	}
	return checked, err
}

// eachEntry visits the keys' entries, but for those that are waiting to be invalidated.
func (v *Verifier) eachEntry(ctx context.Context, keys []entry.Key, visit func(entry.Key, entry.Entry)) (failure error) {
	view, err := v.Redis.View(ctx, true)
	if err != nil {
		return errs.Wrap(cacheerr.ErrUnavailable, err)
	}
	reads := make([]pipeline.Call, len(keys))
	for i, key := range keys {
		reads[i] = v.Redis.Read(key.ID)
	}
	for i, key := range keys {
		e, err := remote.AwaitEntry(ctx, reads[i])
		failure = cmp.Or(failure, err)
		e = view.Sift(e)
		if err == nil && !v.Bus.IsPending(key.ID) && v.Fetcher.Stands(ctx, v.Coder.Open(key.ID, e)).Cause == peers.None {
			visit(key, e)
		}
	}
	return failure
}
