package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"time"
)

// A process is a server that the benchmark has started.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// startProcess runs a program with its output in a file, until that matches ready.
// It returns the text that matched.
func startProcess(ctx context.Context, cmd *exec.Cmd, logPath string, ready *regexp.Regexp) (*process, string, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, mortal()

	p, started := &process{cmd, make(chan struct{})}, make(chan error)
	go p.watch(started)
	if err := <-started; err != nil {
		return nil, "", err
	}
	for gone := false; ; {
		output, err := os.ReadFile(logPath)
		if match := ready.Find(output); match != nil && !gone {
			return p, string(match), nil
		}
		if gone || err != nil {
			p.kill()
			return nil, "", fmt.Errorf("%s did not start:\n%s", cmd.Path, output)
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-p.exited:
			gone = true
		case <-ctx.Done():
			gone = true
		}
	}
}

// watch keeps its thread, because Linux ends a mortal child with the thread that started it.
func (p *process) watch(started chan<- error) {
	defer close(p.exited)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := p.cmd.Start()
	if started <- err; err == nil {
		_ = p.cmd.Wait() // it is killed in the end, so there is always an error
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

// output runs a command to its end.
func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, text)
	}
	return string(text), nil
}
