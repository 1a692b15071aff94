package cache

import (
	_ "embed"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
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

	acquireScript    = command.NewScript(entrySource, acquireSource)
	renewScript      = command.NewScript(entrySource, renewSource)
	releaseScript    = command.NewScript(entrySource, releaseSource)
	setTTLScript     = command.NewScript(entrySource, setTTLSource)
	fillScript       = command.NewScript(fillSource)
	invalidateScript = command.NewScript(invalidateSource)

	leaseMillis = millis(leaseTTL)
)

// The replies of lua/acquire.lua.
const (
	replyLeased = "leased"
	replyHeld   = "held"
)

// remote is the level in Redis. Each method starts one command and does not block.
type remote struct {
	*pipeline.Pipeline
	channel  string
	origin   string // tells this Loader's messages from the others'
	encoding string
	clock    func(time.Time) int64 // Redis's, in Unix milliseconds
}

// filling is a result, ready to be stored. One that is kept for no time only ends the lease.
type filling struct {
	kind, compression string
	fresh, kept       time.Duration
	body              []byte
}

// readOrLease replies with the entry, or with nil if there was none and the
// token now holds the lease.
func (r remote) readOrLease(id, token string) pipeline.Call {
	words := []string{id, leaseEntry(token), "NX", "GET", "PX", leaseMillis}
	return r.Start(command.Command{Name: "SET", Keys: words[:1], Args: words[1:]})
}

func (r remote) read(id string) pipeline.Call { return r.Start(readCommand(id)) }

func readCommand(id string) command.Command { return command.Command{Name: "GET", Keys: []string{id}} }

// seize replaces whatever is there by a lease.
func (r remote) seize(id, token string) pipeline.Call {
	return r.Start(command.Command{Name: "SET", Keys: []string{id}, Args: []string{leaseEntry(token), "PX", leaseMillis}})
}

func (r remote) acquire(id, token, seen string, willWait bool) pipeline.Call {
	waits := none
	if willWait {
		waits = "w"
	}
	return r.Start(acquireScript.Call([]string{id}, token, leaseMillis, seen, waits))
}

func (r remote) renew(id, token string) pipeline.Call {
	return r.Start(renewScript.Call([]string{id}, token, leaseMillis))
}

func (r remote) release(id, token, seen string) pipeline.Call {
	return r.Start(releaseScript.Call([]string{id}, token, seen, r.channel))
}

// fill stores a result under its lease. A written one also makes every instance drop its copy.
func (r remote) fill(id, token string, f filling, written bool) pipeline.Call {
	filled := filledEntry(f, r.clock(time.Now().Add(f.fresh)), r.encoding)
	words := append(make([]string, 0, 6), id, formatVersion+" "+token+" ", filled, millis(f.kept), r.channel)
	if written {
		words = append(words, message{verbDrop, r.origin, id}.String())
	}
	return r.Start(fillScript.Call(words[:1], words[1:]...))
}

func (r remote) setTTL(id string, fresh, stale time.Duration) pipeline.Call {
	until := strconv.FormatInt(r.clock(time.Now().Add(fresh)), 10)
	return r.Start(setTTLScript.Call([]string{id}, until, millis(stale), r.channel, message{verbDrop, r.origin, id}.String()))
}

func (r remote) invalidate(id string) pipeline.Call {
	return r.Start(invalidateScript.Call([]string{id}, r.channel, message{verbDrop, r.origin, id}.String()))
}

// unlink removes an entry and tells nobody.
func (r remote) unlink(id string) pipeline.Call {
	return r.Start(command.Command{Name: "UNLINK", Keys: []string{id}})
}

// announceClear publishes through the primary that serves the key, which names no entry.
func (r remote) announceClear(routingKey string) pipeline.Call {
	return r.Start(invalidateScript.Call([]string{routingKey}, r.channel, message{verbClear, r.origin, ""}.String()))
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
