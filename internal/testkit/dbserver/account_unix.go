//go:build unix

package dbserver

import (
	"os"
	"syscall"
)

// nobody is the user and the group that own no files.
const nobody = 65534

// unprivileged returns an account for PostgreSQL, which refuses to run as root, and
// gives it the files. Any other user runs the server as itself.
func unprivileged(files ...string) (*syscall.SysProcAttr, error) {
	if os.Geteuid() != 0 {
		return &syscall.SysProcAttr{}, nil
	}
	for _, file := range files {
		if err := os.Chown(file, nobody, nobody); err != nil {
			return nil, err
		}
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}, nil
}
