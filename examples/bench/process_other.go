//go:build !linux

package main

import "syscall"

// mortal needs Linux. Elsewhere a child outlives a crash of this process.
func mortal() *syscall.SysProcAttr { return nil }
