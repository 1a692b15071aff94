package fetch

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/cache/internal/coding"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/generation"
	"github.com/shopcache/shopcache/cache/internal/peers"
	"github.com/shopcache/shopcache/cache/internal/scope"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

// buildOn makes the requests dependencies of the load or commit that reads them. It comes
// before the reader arrives, whose answers are then all newer than the log's position.
func (f *Fetcher) buildOn(ctx context.Context, parent *scope.Scope, requests []Request) {
	if parent == nil || len(requests) == 0 {
		return
	}
	_ = f.Admit(ctx) // a read that fails is a dependency all the same
	ids := make([]string, len(requests))
	for i := range requests {
		ids[i] = requests[i].ID
	}
	parent.BuildOn(f.cfg.Redis.BuildOn(ctx, ids, parent.Began))
}

// tagsFrom returns the group for the tags of a row that is about to be loaded. The view may be nil.
func (f *Fetcher) tagsFrom(view *generation.View) basis.Group {
	tags := basis.Group{Cache: f.cfg.Keys.Prefix()}
	if view == nil || f.cfg.Coder.Tags == nil {
		return tags
	}
	return view.Tags(tags)
}

// encode gives a row its basis, from what its load read and from its tags, and makes it ready for Redis.
func (f *Fetcher) encode(ctx context.Context, key entry.Key, row *entry.Row, read basis.Basis, tags basis.Group) (entry.Fill, error) {
	row.Basis = read.Without(tags.Cache, f.cfg.Keys.Name(key.ID))
	var err error
	if tags.Names, err = f.cfg.Coder.TagNames(ctx, key, *row); err != nil {
		return entry.Fill{}, err
	}
	if len(tags.Names) > 0 {
		row.Basis = row.Basis.With(tags)
	}
	return f.cfg.Coder.Encode(ctx, key, row)
}

// check decides whether a basis that the caller owns stood after the checkpoint.
func (f *Fetcher) check(ctx context.Context, j *job, b basis.Basis, after checkpoint, strict bool) peers.Verdict {
	if b == nil {
		return peers.Verdict{Heeded: true}
	}
	return f.cfg.Checker.Check(ctx, b, peers.Ask{After: f.cfg.Memory.Time(after.at), Strict: strict, Hurried: j.purpose == read})
}

// watch holds an outcome's terms to the news of its basis after the tick. If that
// news may not come, the row is not kept, and nobody who arrives later gets it.
func watch(o *flight.Outcome, tick uint64, heeded bool) {
	if heeded {
		o.Terms.Watch = o.Row.Basis.Watch(tick)
	} else {
		o.Terms.Expires, o.Keep = 0, false
	}
}

// passOn ends what was built on the entries that a Refresh has replaced.
func (f *Fetcher) passOn(ctx context.Context, jobs []*job, results []loaded) {
	var (
		ids     []string
		suspect bool
	)
	for i, j := range jobs {
		r := &results[i]
		if j.purpose != forced || r.err != nil || r.call == (pipeline.Call{}) {
			continue
		}
		if filled, noticed := f.cfg.Redis.Replaced(context.Background(), j.ID, r.call); filled {
			ids, suspect = append(ids, j.ID), suspect || noticed
		}
	}
	if len(ids) == 0 {
		return
	}
	pending := f.cfg.Bus.PassOn(ctx, ids, suspect)
	for i := range results {
		results[i].pending = pending
	}
}

// Stands checks an entry's basis against the logs as they are now.
func (f *Fetcher) Stands(ctx context.Context, e coding.Stored) peers.Verdict {
	return f.cfg.Checker.Check(ctx, e.BuiltOn(), peers.Ask{After: time.Now(), Strict: true})
}
