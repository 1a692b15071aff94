package cart

import (
	"embed"

	"github.com/shopcache/shopcache/internal/redis/command"
)

//go:embed lua/*.lua
var sources embed.FS

var (
	getScript    = command.Join(sources, "cart", "write", "get")
	updateScript = command.Join(sources, "cart", "update_one", "write", "lines", "update")
	deleteScript = command.Join(sources, "delete")

	// recallScript is getScript sent as a write, so that this instance can hand the cart back.
	recallScript     = command.Join(sources, "cart", "write", "get")
	mergeTakeScript  = command.Join(sources, "cart", "write", "merges", "merge_take")
	mergeApplyScript = command.Join(sources, "cart", "write", "lines", "merges", "merge_apply")
	mergeDropScript  = command.Join(sources, "cart", "write", "merges", "merge_drop")

	claimScript = command.Join(sources, "claim")
	savedScript = command.Join(sources, "saved")
	checkScript = command.Join(sources, "check")

	putBackScript = command.Join(sources, "put_back")
	doubtScript   = command.Join(sources, "doubt")
	checkedScript = command.Join(sources, "checked")
	sweepScript   = command.Join(sources, "sweep")
	turnScript    = command.Join(sources, "turn")
)
