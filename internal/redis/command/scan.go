package command

import (
	_ "embed"
	"strconv"
)

//go:embed scan.lua
var scanSource string

var scanScript = NewScript(scanSource)

// ScanStep returns one step of SCAN on the primary that serves a key.
func ScanStep(key string, cursor uint64, pattern string) Command {
	return scanScript.Call([]string{key}, strconv.FormatUint(cursor, 10), pattern)
}
