package command

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/shopcache/shopcache/internal/batch"
)

// ShortOfReplicas is the error for commands that ran, but are not known to have
// reached enough replicas.
type ShortOfReplicas struct {
	Reached, Required int
	// Cause is set if WAIT itself failed. It is not unwrapped, or it would pass
	// for a refusal of the commands, which did run.
	Cause error
}

func (e *ShortOfReplicas) Error() string {
	if e.Cause != nil {
		return fmt.Sprintf("waiting for %d replicas with WAIT failed (MinReplicas): %v", e.Required, e.Cause)
	}
	return fmt.Sprintf("%d of the %d required replicas confirmed in time (MinReplicas)", e.Reached, e.Required)
}

// ChangedNothing reports whether a command that failed with err is sure to have
// had no effect, now or later. That holds for a script only if it checks
// everything before its first write.
func ChangedNothing(err error) bool {
	if errors.Is(err, batch.ErrNotSent) || NotServing(err) ||
		Replied(err, "OOM", "READONLY", "NOREPLICAS", "MISCONF", "MOVED", "ASK", "NOAUTH", "WRONGPASS", "NOSCRIPT", "NOPERM") {
		return true
	}
	if Replied(err) { // some versions put their own words before a script's error
		return strings.Contains(err.Error(), "OOM command not allowed")
	}
	network, ok := errors.AsType[*net.OpError](err)
	return ok && network.Op == "dial"
}

// RefusedInScript reports whether an ACL let a script start, and then refused one
// of its commands, keys or channels. What the script had written by then stays.
func RefusedInScript(err error) bool {
	if !Replied(err) {
		return false
	}
	// The first wording is that of Redis 7.0, and the second that of later servers.
	return strings.Contains(err.Error(), "The user executing the script") || strings.Contains(err.Error(), "ACL failure in script")
}
