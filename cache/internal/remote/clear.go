package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shopcache/shopcache/cache/internal/generation"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/topology"
)

// Clear invalidates the entries whose ids have the given start, and tells every instance.
// For the whole cache it begins a new generation, and for a prefix it scans the primaries
// that are not in swept. An error that is Unreplicated means that all of it has run.
func (r *Redis) Clear(ctx context.Context, start string, swept map[string]bool) error {
	if start != r.keys.Prefix() {
		return r.sweep(ctx, start, swept)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	var err error
	if !swept[r.Log.Key()] { // a retry for the scan alone must not empty the cache again
		_, err = r.Log.Clear(r.clearMessage(), false).Await(ctx)
		swept[r.Log.Key()] = err == nil
	}
	if (err == nil || Unreplicated(err)) && r.needsScan(ctx) {
		return cmp.Or(r.sweep(ctx, start, swept), err)
	}
	return err
}

// needsScan lets a new instance finish subscribing first. It listens to its
// roll last, and until then would take itself for an instance of format v1.
func (r *Redis) needsScan(ctx context.Context) bool {
	select {
	case <-r.pipe.Listening():
	case <-time.After(r.cfg.Timeout):
	case <-ctx.Done():
	}
	return r.OthersMayListen(ctx)
}

// ConfirmClear waits until the replicas have a Clear that was Unreplicated.
func (r *Redis) ConfirmClear(ctx context.Context) error {
	layout, err := r.pipe.Refresh(ctx)
	if err != nil {
		return err
	}
	return r.confirmOnEach(ctx, layout)
}

func (r *Redis) confirmOnEach(ctx context.Context, layout topology.Layout) error {
	routes := make([]string, len(layout))
	for i, primary := range layout {
		routes[i] = r.pipe.KeyOn(primary)
	}
	return sendEach(ctx, routes, func(route string) pipeline.Call { return r.confirm(route, r.Log.Key()) }).Err
}

func (r *Redis) clearMessage() string { return r.message(VerbClear, "") }

// OthersMayListen reports whether instances of format v1 may be running. They know no
// generations, so only a scan takes their entries from them. They listen to the cache's
// messages and not to its roll, and a server that will not count listeners may have some.
func (r *Redis) OthersMayListen(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
	defer cancel()
	channels := []string{r.keys.Channel(), r.keys.Prefix() + "roll"}
	for _, node := range r.cfg.Client.Nodes() {
		counts, err := node.Do(ctx, node.B().PubsubNumsub().Channel(channels...).Build()).AsIntMap()
		if err != nil || counts[channels[0]] > counts[channels[1]] {
			return true
		}
	}
	return false
}

// sweep adds each primary that it has scanned to swept. That way a retry for one dead
// primary does not keep emptying the others.
func (r *Redis) sweep(ctx context.Context, start string, swept map[string]bool) error {
	layout, err := r.pipe.Refresh(ctx)
	if err != nil {
		return err
	}
	var failure error
	for _, primary := range layout {
		name := fmt.Sprint(primary) // with its slots: one that gained some is swept again
		if swept[name] {
			continue
		}
		err := r.sweepOne(ctx, primary, start)
		swept[name] = err == nil
		if failure == nil || err != nil && Unreplicated(failure) {
			failure = err
		}
	}
	if failure != nil && !Unreplicated(failure) {
		return failure
	}
	after, err := r.pipe.Refresh(ctx)
	if err != nil {
		return err
	}
	if !after.Equal(layout) {
		return errors.New("the cluster changed during the scan")
	}
	if start != r.keys.Prefix() {
		err := r.PassOn(ctx, []string{r.keys.Prefix() + generation.AnyKey}, true).Err
		if err != nil && !Unreplicated(err) {
			return err
		}
		failure = cmp.Or(failure, err)
	}
	announce := invalidateScript.Call([]string{r.pipe.KeyOn(layout[0])}, r.keys.Channel(), r.clearMessage())
	return cmp.Or(r.pipe.Do(ctx, announce).Error(), failure)
}

// sweepOne waits for the replicas once, at the end. The removals before that are not
// counted, so they stand only if the primary has been the same throughout.
func (r *Redis) sweepOne(ctx context.Context, primary topology.Primary, start string) error {
	route := r.pipe.KeyOn(primary)
	if err := r.pipe.Do(ctx, confirmScript.Call([]string{route}, "")).Error(); err != nil { // passes the gate
		return err
	}
	before := r.pipe.OpeningOn(route)
	err := r.pipe.Scan(ctx, primary, patternFor(start), func(ids []string) error {
		ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, start) || !r.keys.IsID(id) })
		return sendEach(ctx, ids, r.unlink).Err
	})
	if err != nil {
		return err
	}
	err = r.confirm(route, r.Log.Key()).Wait(ctx).Error()
	if r.pipe.OpeningOn(route) != before {
		return errors.New("a server was replaced during the scan")
	}
	return err
}

// unlink removes an entry and tells nobody.
func (r *Redis) unlink(id string) pipeline.Call {
	return r.pipe.Start(command.Command{Name: "UNLINK", Keys: []string{id}})
}

// patternFor returns a glob pattern that matches at least the ids with the given
// start. It ends before the first byte that is not plainly itself in a pattern.
func patternFor(start string) string {
	if i := strings.IndexFunc(start, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`*?[]\^`, r) }); i >= 0 {
		start = start[:i]
	}
	return start + "*"
}
