//go:build !linux

package proctest

import "os/exec"

func tieToParent(*exec.Cmd) {}
