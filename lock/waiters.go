package lock

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shopcache/shopcache/internal/service"
)

// handOff is the message "<owner> <ticket> <token>": the lock was handed to that waiter.
type handOff struct{ ticket, token int64 }

// waiter is one Acquire that listens for its hand-off.
type waiter struct {
	woken   service.Signal
	handOff atomic.Pointer[handOff]
	wary    atomic.Bool // it takes the lock by no message
}

// waiters is a Locker's waiters, by owner.
type waiters struct {
	mu      sync.Mutex
	byOwner map[string]*waiter
}

func (ws *waiters) add(owner string) *waiter {
	w := &waiter{woken: service.NewSignal()}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.byOwner[owner] = w
	return w
}

func (ws *waiters) remove(owner string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.byOwner, owner)
}

func (ws *waiters) deliver(message string) {
	owner, rest, _ := strings.Cut(message, " ")
	ticketText, tokenText, _ := strings.Cut(rest, " ")
	ticket, ticketErr := strconv.ParseInt(ticketText, 10, 64)
	token, tokenErr := strconv.ParseInt(tokenText, 10, 64)

	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.byOwner[owner]; w != nil {
		if ticketErr == nil && tokenErr == nil {
			w.handOff.Store(&handOff{ticket, token})
		}
		w.woken.Raise()
	}
}

// alarm has every waiter poll. Messages may have been missed, and those that still come
// may be from a server that has been replaced, or that does not know its holders yet.
func (ws *waiters) alarm() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.byOwner {
		w.wary.Store(true)
		w.woken.Raise()
	}
}
