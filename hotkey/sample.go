package hotkey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	maxSample = time.Minute
	// setupTimeout bounds each step before the sample starts.
	setupTimeout = 5 * time.Second
)

// Sample watches every primary with MONITOR for d, at most a minute, and returns the
// 1,000 keys of the option's database that commands named most, heaviest first. It
// finds hot keys that other programs read.
//
// MONITOR slows a busy server down badly, so keep d short. It needs connections of
// its own, which is why Sample takes the option that a client is made from. A server
// that does not allow MONITOR or COMMAND gives ErrRefused. The first connection is
// bounded by the option's Dialer.Timeout, and everything after it by ctx too. If ctx
// ends first, the error is ctx's.
//
// Keys are raw bytes, so print them with %q. It does not see replicas, keys after a
// command's first 256 KiB, or keys that SORT reaches through its options.
func Sample(ctx context.Context, option rueidis.ClientOption, d time.Duration) ([]Entry, error) {
	if d < time.Millisecond || d > maxSample {
		return nil, errs.Wrapf(ErrInvalid, "the sample is to last %v; it must be between 1ms and %v", d, maxSample)
	}
	if len(option.InitAddress) == 0 {
		return nil, errs.Wrapf(ErrInvalid, "the option has no InitAddress")
	}
	for _, addr := range option.InitAddress {
		// A dial error would repeat the address, password and all.
		if strings.Contains(addr, "://") || strings.Contains(addr, "@") && option.DialCtxFn == nil {
			return nil, errs.Wrapf(ErrInvalid, "InitAddress takes host:port; make the option from a URL with rueidis.ParseURL")
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	option.InitAddress = slices.Clone(option.InitAddress) // rueidis may shuffle them
	entries, err := sample(ctx, option, d)
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return entries, err
}

func sample(ctx context.Context, option rueidis.ClientOption, d time.Duration) ([]Entry, error) {
	primaries, commands, err := discover(ctx, option)
	if err != nil {
		return nil, err
	}

	counts := newSketch()
	group, ctx := errgroup.WithContext(ctx)
	for _, addr := range primaries {
		group.Go(func() error {
			err := monitor(ctx, option, addr, d, func(line string) {
				database, words, ok := parseMonitorLine(line)
				if !ok || database != option.SelectDB {
					return
				}
				commands.eachKey(words, func(key string) {
					if len(key) <= maxKeyBytes {
						counts.record(key)
					}
				})
			})
			if err != nil {
				return fmt.Errorf("%w (%s)", err, addr)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return counts.drain(topKeys), nil
}

// discover returns the primaries' addresses, and where each command has its keys.
func discover(ctx context.Context, option rueidis.ClientOption) ([]string, commandTable, error) {
	option.ReplicaOnly, option.SendToReplicas, option.DisableCache = false, nil, true
	option.ReplicaSelector, option.ReadNodeSelector, option.Standalone.ReplicaAddress = nil, nil, nil //nolint:staticcheck // callers may still set it
	client, err := rueidis.NewClient(option)
	if err != nil && client != nil { // as with ForceSingleClient
		client.Close()
	}
	if refused(err) {
		return nil, nil, refusedLogin(err.Error())
	}
	if err != nil {
		return nil, nil, errs.Wrap(ErrUnavailable, err)
	}
	var askers service.Group
	defer askers.Wait(ctx)
	defer client.Close()
	setup, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()

	described, err := client.Do(setup, client.B().Command().Build()).ToArray()
	if err != nil {
		return nil, nil, refusedOrUnavailable("COMMAND", err)
	}
	commands := newCommandTable(described)
	if len(commands) == 0 {
		return nil, nil, fmt.Errorf("%w to say where commands have their keys, which takes Redis 7", ErrRefused)
	}
	if client.Mode() != rueidis.ClientModeCluster {
		return slices.Collect(maps.Keys(client.Nodes())), commands, nil
	}
	layout, err := topology.Read(setup, client, &askers)
	if err != nil {
		return nil, nil, refusedOrUnavailable("CLUSTER SLOTS", err)
	}
	var primaries []string
	first, _, _ := net.SplitHostPort(option.InitAddress[0])
	for _, primary := range layout {
		host, port, _ := net.SplitHostPort(primary.Addr)
		primaries = append(primaries, net.JoinHostPort(cmp.Or(host, first), port))
	}
	return primaries, commands, nil
}

func refused(err error) bool { return command.Replied(err) && !command.NotServing(err) }

func refusedOrUnavailable(what string, err error) error {
	if refused(err) {
		return fmt.Errorf("%w %s: %w", ErrRefused, what, err)
	}
	return errs.Wrap(ErrUnavailable, err)
}
