package cart

import (
	"embed"

	"github.com/shopcache/shopcache/internal/redis/command"
)

//go:embed lua/*.lua
var sources embed.FS

var (
	getScript    = command.Join(sources, "cart", "get")
	updateScript = command.Join(sources, "cart", "update_one", "lines", "update")
	deleteScript = command.Join(sources, "delete")

	mergeTakeScript  = command.Join(sources, "cart", "merges", "merge_take")
	mergeApplyScript = command.Join(sources, "cart", "lines", "merges", "merge_apply")
	mergeDropScript  = command.Join(sources, "cart", "merges", "merge_drop")

	claimScript = command.Join(sources, "claim")
	savedScript = command.Join(sources, "saved")
	checkScript = command.Join(sources, "check")
)
