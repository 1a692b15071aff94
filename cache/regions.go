package cache

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/invalidation"
	"github.com/shopcache/shopcache/cache/internal/region"
	"github.com/shopcache/shopcache/internal/outpost"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

const (
	maxRegions = 16
	// farTimeout is the least RedisTimeout for another region, for which no caller waits.
	farTimeout = 2 * time.Second
)

func checkRegions(clients []rueidis.Client) error {
	if len(clients) > maxRegions {
		return fmt.Errorf("there are %d Regions; the limit is %d", len(clients), maxRegions)
	}
	if i := slices.Index(clients, nil); i >= 0 {
		return fmt.Errorf("index %d of Regions: %w", i, settings.ErrNoClient)
	}
	return nil
}

// openRegions needs the instance's Redis, and not yet its Bus.
func (in *instance) openRegions(cfg InvalidatorConfig) *region.Regions {
	far := make([]region.Far, len(cfg.Regions))
	for i := range far {
		far[i] = in.openRegion(cfg, i)
	}
	return region.Start(in.svc, region.Config{
		Keys: in.keys, Home: in.redis.Pipeline(), Far: far, Again: cfg.InvalidateAgain, Logger: in.report.Logger,
	})
}

// openRegion makes an Invalidator's instance on the region's client. It repeats nothing, since it is handed the repeats.
func (in *instance) openRegion(cfg InvalidatorConfig, i int) region.Far {
	client, owner := cfg.Regions[i], service.New()
	in.svc.OnStop(func() { _ = owner.Close(service.Shutdown{}) }) // what it has left is a debt

	there := InvalidatorConfig{
		Name: cfg.Name, RedisTimeout: max(cfg.RedisTimeout, farTimeout), MinReplicas: cfg.MinReplicas,
	}
	var filter outpost.Filter
	if opener := outpost.Behind(cfg.Filter); opener != nil {
		filter = opener.Outpost(outpost.Place{Client: client, Owner: owner, Timeout: there.RedisTimeout})
	}
	far := assemble(owner, client, there, in.report.About("region", i), filter)
	if filter == nil {
		far.redis.LeaveFiltersToReceivers()
	}
	far.redis.Log.KeepApart()
	far.bus.Start(invalidation.Nobody{})
	far.redis.Enrol(owner)

	name := func() string {
		return fmt.Sprintf("%d=%s", i, strings.Join(slices.Sorted(maps.Keys(client.Nodes())), ","))
	}
	return region.Far{Name: name, Bus: far.bus, Filter: filter, Logger: far.report.Logger}
}
