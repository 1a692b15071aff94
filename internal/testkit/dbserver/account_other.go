//go:build !unix

package dbserver

import "syscall"

func unprivileged(...string) (*syscall.SysProcAttr, error) { return &syscall.SysProcAttr{}, nil }
