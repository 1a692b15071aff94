package command

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/rueidis"
)

// SendReplicated is Send for commands of one slot, whose successes count only
// once so many replicas have them. It waits for them for half the time that ctx
// has left. A command must write, or newer servers do not wait for it.
func SendReplicated(ctx context.Context, client rueidis.Client, replicas int, commands ...Command) []rueidis.RedisResult {
	if replicas == 0 {
		return Send(ctx, client, commands...)
	}
	// WAIT speaks for its own connection only. A dedicated one also follows no
	// redirect, which would leave WAIT behind on the wrong server.
	conn, release := client.Dedicate()
	defer release()
	results := Send(ctx, conn, commands...)
	succeeded := func(r rueidis.RedisResult) bool { return r.Error() == nil }
	if !slices.ContainsFunc(results, succeeded) {
		return results
	}

	deadline, _ := ctx.Deadline()
	patience := max(time.Until(deadline).Milliseconds()/2, 1)
	wait := conn.B().Arbitrary("WAIT").Args(strconv.Itoa(replicas), strconv.FormatInt(patience, 10)).Build()
	if reached, err := conn.Do(ctx, wait).AsInt64(); reached < int64(replicas) {
		for i := range results {
			if succeeded(results[i]) {
				results[i] = rueidis.NewErrorResult(&ShortOfReplicas{Reached: int(reached), Required: replicas, Cause: err})
			}
		}
	}
	return results
}
