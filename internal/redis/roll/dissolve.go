package roll

import (
	_ "embed"
	"errors"

	"github.com/shopcache/shopcache/internal/redis/command"
)

// errDismissed ends the checks of an instance whose roll was dissolved.
var errDismissed = errors.New("the data was removed")

var (
	//go:embed dissolve.lua
	dissolveSource string
	//go:embed leave.lua
	leaveSource string

	dissolveScript = command.NewScript(dissolveSource)
	leaveScript    = command.NewScript(leaveSource)
)

// Pattern matches the keys of the rolls under a prefix, for SCAN.
func Pattern(prefix string) string { return prefix + "{*}:" + KeyName }

// Dissolve returns the command that tells the instances on one roll that their data is
// removed on purpose. The roll goes with the last of them. Its reply counts those that
// still seem to be running. The caller is not on the roll itself.
func Dissolve(prefix, key string) command.Command {
	return dissolveScript.Call([]string{key}, channelOf(prefix))
}

func channelOf(prefix string) string { return prefix + "roll" }

// dismiss tells the owner, once.
func (m *Member) dismiss() {
	if !m.dismissed.Swap(true) && m.cfg.Dismissed != nil {
		m.cfg.Dismissed()
	}
}
