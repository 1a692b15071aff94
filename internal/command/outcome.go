package command

import (
	"errors"
	"net"
	"strings"

	"github.com/shopcache/shopcache/internal/batch"
)

// ChangedNothing reports whether a command that failed with err is sure to have
// had no effect, now or later. That holds for a script only if it checks
// everything before its first write.
func ChangedNothing(err error) bool {
	if errors.Is(err, batch.ErrNotSent) || NotServing(err) ||
		Replied(err, "OOM", "READONLY", "NOREPLICAS", "MISCONF", "MOVED", "ASK", "NOAUTH", "WRONGPASS", "NOSCRIPT") {
		return true
	}
	if Replied(err) { // some versions put their own words before a script's error
		return strings.Contains(err.Error(), "OOM command not allowed")
	}
	network, ok := errors.AsType[*net.OpError](err)
	return ok && network.Op == "dial"
}
