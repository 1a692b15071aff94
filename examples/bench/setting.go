package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/klauspost/cpuid/v2"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

// peerModules are those whose versions bear on the figures, less "github.com/".
var peerModules = []string{
	"bits-and-blooms/bloom/v3", "bsm/redislock", "go-redis/cache/v9", "go-redis/redis_rate/v10", "go-redsync/redsync/v4",
	"maypok86/otter/v2", "redis/go-redis/v9", "redis/rueidis", "redis/rueidis/rueidisaside", "viccon/sturdyc",
}

// describeSetting lists what the figures depend on, apart from the library.
func describeSetting(ctx context.Context, cfg harness.Config) ([]string, error) {
	info, err := readInfo(ctx, cfg.Admin)
	if err != nil {
		return nil, err
	}
	var peers []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if name := strings.TrimPrefix(module.Path, "github.com/"); slices.Contains(peerModules, name) {
				peers = append(peers, name+" "+module.Version)
			}
		}
	}
	server := "Redis " + info["redis_version"]
	if version := info["valkey_version"]; version != "" {
		server = "Valkey " + version
	}
	return []string{
		fmt.Sprintf("CPU: %s, %d cores for the clients and the servers together", cpuid.CPU.BrandName, runtime.NumCPU()),
		fmt.Sprintf("Go: %s %s/%s, GOMAXPROCS %d", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0)),
		fmt.Sprintf("Servers, on loopback: %s, MariaDB %s", server, mariadbVersion(ctx)),
		"Modules: " + strings.Join(peers, ", "),
		fmt.Sprintf("A timed turn: %v, after a warm-up a quarter as long", cfg.TurnTime),
	}, nil
}
