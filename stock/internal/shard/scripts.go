package shard

import (
	"embed"

	"github.com/shopcache/shopcache/internal/redis/command"
)

//go:embed lua/*.lua
var sources embed.FS

// The scripts. Each file in lua/ states its keys, arguments and answers.
var (
	ordersScript = script("shard", "share", "orders_open", "orders_place", "orders_end", "orders_run")

	CreateScript  = skuScript("sku_create")
	DefineScript  = skuScript("sku_define")
	InspectScript = skuScript("sku_inspect")
	GiveScript    = skuScript("sku_give")
	AdjustScript  = skuScript("sku_adjust")
	PermitScript  = skuScript("sku_permit")
	RemoveScript  = skuScript("sku_remove")
	RepairScript  = skuScript("sku_repair")

	ConsumerSetScript = script("shard", "consumers", "consumer_set")
	RelayReadScript   = script("shard", "consumers", "relay_read")
	RelayAckScript    = script("shard", "consumers", "relay_ack")

	RestoreFenceScript = script("shard", "restore_fence")
	RestoreWriteScript = script("restore_write")

	dueScript    = script("shard", "due")
	ForgetScript = script("shard", "forget")
)

func skuScript(name string) *command.Script { return script("shard", "share", "sku_open", name) }

func script(names ...string) *command.Script { return command.Join(sources, names...) }
