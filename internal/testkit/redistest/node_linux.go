package redistest

import (
	"os/exec"
	"syscall"
)

// dieWithParent has the kernel kill the server if the tests panic, time out or
// are killed.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
