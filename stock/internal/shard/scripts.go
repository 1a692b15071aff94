package shard

import (
	"embed"

	"github.com/shopcache/shopcache/internal/redis/command"
)

//go:embed lua/*.lua
var sources embed.FS

// The scripts. Each file in lua/ states its keys, arguments and answers. The
// preludes shard, sku and consumers each hand over one table, and nothing else.
var (
	placeScript       = script("shard", "place")
	orderReadScript   = script("shard", "order_read")
	recallScript      = script("shard", "recall")
	amendScript       = script("shard", "order_amend")
	orderChangeScript = script("shard", "order_change")

	CreateScript  = skuScript("sku_create")
	DefineScript  = skuScript("sku_define")
	InspectScript = skuScript("sku_inspect")
	GiveScript    = skuScript("sku_give")
	AdjustScript  = skuScript("sku_adjust")
	CountScript   = skuScript("sku_count")
	PauseScript   = skuScript("sku_pause")
	PermitScript  = skuScript("sku_permit")
	RemoveScript  = skuScript("sku_remove")
	RepairScript  = skuScript("sku_repair")
	notesScript   = skuScript("sku_notes")

	ConsumerSetScript = script("shard", "consumers", "consumer_set")
	RelayReadScript   = script("shard", "consumers", "relay_read")
	RelayAckScript    = script("shard", "consumers", "relay_ack")

	RestoreFenceScript = script("shard", "restore_fence")
	RestoreWriteScript = script("restore_write")

	dueScript     = script("shard", "due")
	ForgetScript  = script("shard", "forget")
	ExpireScript  = script("shard", "expire")
	MigrateScript = script("shard", "migrate")
)

func skuScript(name string) *command.Script { return script("shard", "sku", name) }

func script(names ...string) *command.Script { return command.Join(sources, names...) }
