package stock

import (
	"embed"

	"github.com/shopcache/shopcache/internal/redis/command"
)

//go:embed lua/*.lua
var sources embed.FS

var (
	ordersScript = script("shard", "share", "orders_open", "orders_place", "orders_end", "orders_run")

	createScript  = skuScript("sku_create")
	defineScript  = skuScript("sku_define")
	inspectScript = skuScript("sku_inspect")
	giveScript    = skuScript("sku_give")
	adjustScript  = skuScript("sku_adjust")
	permitScript  = skuScript("sku_permit")
	removeScript  = skuScript("sku_remove")
	repairScript  = skuScript("sku_repair")

	consumerSetScript = script("shard", "consumers", "consumer_set")
	relayReadScript   = script("shard", "consumers", "relay_read")
	relayAckScript    = script("shard", "consumers", "relay_ack")

	restoreFenceScript = script("shard", "restore_fence")
	restoreWriteScript = script("restore_write")

	dueScript    = script("shard", "due")
	forgetScript = script("shard", "forget")
)

func skuScript(name string) *command.Script { return script("shard", "share", "sku_open", name) }

func script(names ...string) *command.Script { return command.Join(sources, names...) }
