//go:build !linux

package redistest

import "os/exec"

// dieWithParent needs Linux. Elsewhere a server outlives tests that crash.
func dieWithParent(*exec.Cmd) {}
