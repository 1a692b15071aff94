package loss

import (
	"embed"

	"github.com/shopcache/shopcache/internal/redis/command"
)

//go:embed lua/*.lua
var sources embed.FS

// The scripts. Each file in lua/ states its keys, arguments and answers.
var (
	closeScript  = command.Join(sources, "close")
	doubtScript  = command.Join(sources, "doubt")
	metaScript   = command.Join(sources, "meta")
	oldestScript = command.Join(sources, "oldest")
)
