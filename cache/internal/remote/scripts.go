package remote

import (
	_ "embed"

	"github.com/shopcache/shopcache/internal/redis/command"
)

var (
	//go:embed lua/entry.lua
	entrySource string
	//go:embed lua/acquire.lua
	acquireSource string
	//go:embed lua/renew.lua
	renewSource string
	//go:embed lua/release.lua
	releaseSource string
	//go:embed lua/fill.lua
	fillSource string
	//go:embed lua/invalidate.lua
	invalidateSource string
	//go:embed lua/set_ttl.lua
	setTTLSource string
	//go:embed lua/confirm.lua
	confirmSource string

	acquireScript    = command.NewScript(entrySource, acquireSource)
	renewScript      = command.NewScript(entrySource, renewSource)
	releaseScript    = command.NewScript(entrySource, releaseSource)
	setTTLScript     = command.NewScript(entrySource, setTTLSource)
	confirmScript    = command.NewScript(confirmSource)
	fillScript       = command.NewScript(fillSource)
	invalidateScript = command.NewScript(invalidateSource)

	leaseMillis = millis(LeaseTTL)
)
