//go:build !linux

package main

import (
	"syscall"
	"time"
)

// mortal needs Linux. Elsewhere a child outlives a crash of this process.
func mortal() *syscall.SysProcAttr { return nil }

// processTime needs Linux too. Elsewhere the benchmark's own CPU time shows as 0.
func processTime() time.Duration { return 0 }
