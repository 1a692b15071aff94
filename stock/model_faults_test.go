package stock_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/redis/rueidis"
	"pgregory.net/rapid"

	"github.com/shopcache/shopcache/internal/redis/command"
)

const modelCut = syscall.ECONNRESET

// modelFault is what goes wrong in one call. Steps count from 1, and 0 is never.
type modelFault struct {
	failAt  int
	arrives bool // the step runs, and only its reply is lost
	crash   bool // all later steps fail too
	replace bool // and a new Store takes over

	copyAt int // before this step, an earlier script arrives, again or at last
	copyOf int // counted back from the latest
}

func modelDrawFault(t *rapid.T) (f modelFault) {
	step := func() int { return 1 + modelPick(t, []int{2, 6, 20}[modelPick(t, 3)]) }
	if modelPick(t, 5) >= 3 {
		f.failAt, f.arrives, f.crash = step(), modelPick(t, 2) == 1, modelPick(t, 2) == 1
		f.replace = f.crash && modelPick(t, 2) == 1
	}
	if modelPick(t, 2) == 1 {
		f.copyAt, f.copyOf = 1+modelPick(t, []int{1, 8}[modelPick(t, 2)]), modelPick(t, []int{4, 30, 200}[modelPick(t, 3)])
	}
	return f
}

type modelScript struct {
	words []string
	call  *modelCall
}

// modelNetwork lies between the Stores and Redis. A Store's background work
// passes through it too, and may meet a fault in the call's place.
type modelNetwork struct {
	direct rueidis.Client

	mu      sync.Mutex
	scripts []modelScript
	call    *modelCall // nil between calls
	store   int
	fault   modelFault
	steps   int
	trouble modelTrouble
}

// modelTrouble is what came of a fault.
type modelTrouble struct {
	failed  bool
	copied  *modelCall // whose script arrived late
	copyErr error
}

func (n *modelNetwork) begin(store int, call *modelCall, fault modelFault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.call, n.store, n.fault, n.steps, n.trouble = call, store, fault, 0, modelTrouble{}
}

func (n *modelNetwork) end() modelTrouble {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.call = nil
	return n.trouble
}

func (n *modelNetwork) tap(store int) func(context.Context, [][]string, func()) error {
	return func(ctx context.Context, cmds [][]string, send func()) error {
		arrives, err := n.step(ctx, store, cmds)
		if arrives {
			send()
		}
		return err
	}
}

func (n *modelNetwork) step(ctx context.Context, store int, cmds [][]string) (arrives bool, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.call == nil || store != n.store {
		return true, nil
	}
	n.steps++
	f := n.fault
	if f.crash && n.steps > f.failAt {
		return false, modelCut
	}
	if n.steps == f.copyAt && len(n.scripts) > 0 {
		late := n.scripts[len(n.scripts)-1-f.copyOf%len(n.scripts)]
		n.trouble.copied, n.trouble.copyErr = late.call, n.resend(context.WithoutCancel(ctx), late.words)
	}
	for _, words := range cmds {
		if strings.HasPrefix(words[0], "EVAL") {
			n.scripts = append(n.scripts, modelScript{slices.Clone(words), n.call})
		}
	}
	if n.steps == f.failAt {
		n.trouble.failed = true
		return f.arrives, modelCut
	}
	return true, nil
}

func (n *modelNetwork) resend(ctx context.Context, words []string) error {
	keys, err := strconv.Atoi(words[2])
	if err != nil {
		return err
	}
	err = n.direct.Do(ctx, n.direct.B().Arbitrary(words[:3]...).Keys(words[3:3+keys]...).Args(words[3+keys:]...).Build()).Error()
	if command.Replied(err, "NOSCRIPT") {
		return nil
	}
	return err
}
