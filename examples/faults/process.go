package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/testkit/faultproxy"
)

// process is the parent's handle on an application process. That ends when its
// input does, so it does not outlive the parent.
type process struct {
	number  int
	cmd     *exec.Cmd
	orders  io.WriteCloser
	answers chan op // closed once the process has exited and its history is in
	links   map[string]*faultproxy.Proxy
}

func (r *run) startProcess() (*process, error) {
	r.started++
	p := &process{number: r.started, answers: make(chan op, 1), links: map[string]*faultproxy.Proxy{}}
	config := r.config
	config.Proc, config.Links = p.number, map[string]string{}
	for _, addr := range r.addresses() {
		link, err := faultproxy.Start(addr)
		if err != nil {
			return nil, err
		}
		r.cleanups = append(r.cleanups, link.Close)
		p.links[addr], config.Links[addr] = link, link.Addr()
	}
	if r.name == onAddress { // whichever node is the primary, the way to it is the same
		for _, node := range r.redis.Nodes {
			p.links[node.Addr()] = p.links[config.Entries[0]]
		}
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	p.cmd = exec.Command(self)
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), appVariable+"="+string(text)), os.Stderr
	if p.orders, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go p.listen(output, r.history)
	r.cleanups = append(r.cleanups, p.kill)
	return p, nil
}

// proc returns the process that has an index now.
func (r *run) proc(i int) *process {
	r.fleet.Lock()
	defer r.fleet.Unlock()
	return r.procs[i]
}

// replace starts a process in the place of a dead one.
func (r *run) replace(i int) error {
	r.fleet.Lock()
	defer r.fleet.Unlock()
	p, err := r.startProcess()
	if err == nil {
		r.procs[i] = p
	}
	return err
}

// listen collects the process's history. Calls that never return end with the process.
func (p *process) listen(output io.Reader, h *history) {
	defer close(p.answers)
	running := map[int64]op{}
	for decoder := json.NewDecoder(output); ; {
		var o op
		if decoder.Decode(&o) != nil {
			break
		}
		if o.End == 0 {
			running[o.Seq] = o
			continue
		}
		delete(running, o.Seq)
		h.add(o)
		if slices.Contains([]string{orderRecover, orderStart, orderStop, orderClose}, o.Kind) {
			p.answers <- o
		}
	}
	_ = p.cmd.Wait() // whoever waits for an answer learns of it
	for _, o := range running {
		o.End, o.Result = now(), unknown
		h.add(o)
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	for range p.answers {
		continue
	}
}

// tell gives all processes an order, and waits until they have carried it out.
func (r *run) tell(order string) error {
	for _, p := range r.procs {
		if _, err := fmt.Fprintln(p.orders, order); err != nil {
			return fmt.Errorf("process %d: %w", p.number, err)
		}
	}
	var failures []error
	for _, p := range r.procs {
		select {
		case answer, alive := <-p.answers:
			if !alive {
				return fmt.Errorf("process %d ended by itself: %v", p.number, p.cmd.ProcessState)
			}
			if answer.Result != ok {
				failures = append(failures, fmt.Errorf("process %d could not %s: %s", p.number, order, answer.Result))
			}
		case <-time.After(3 * patience):
			return fmt.Errorf("process %d hangs on the order to %s", p.number, order)
		}
	}
	return errors.Join(failures...)
}
