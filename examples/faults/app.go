package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/rpc"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/examples/internal/wait"
	"github.com/shopcache/shopcache/hotkey"
	"github.com/shopcache/shopcache/internal/redis/address"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// appVariable holds an appConfig, and makes this program an application process.
const appVariable = "SHOPCACHE_FAULTS_APP"

// patience bounds every wait for something that must happen. Only a bug uses it up.
const patience = time.Minute

type appConfig struct {
	Proc     int
	Seed     uint64
	Database string
	Books    books
	Entries  []string          // the addresses that the client starts from
	Links    map[string]string // the proxy for each address
	Sentinel bool
}

// app is an application process. It takes orders on its standard input, and
// writes its history to its standard output.
type app struct {
	appConfig
	began  time.Time
	client rueidis.Client
	db     *rpc.Client
	pool   *sql.DB // of the books
	logger *slog.Logger
	filter *bloom.Filter
	hot    *hotkey.Detector
	store  *stock.Store

	life    context.Context // ends just before the parts are closed
	jobs    sync.WaitGroup  // that run for as long
	workers []worker
	probes  []func(context.Context) error // each succeeds if its package works
	parts   []io.Closer
	serial  atomic.Int64
}

// worker takes one step after another, with a pause before each.
type worker struct {
	pause time.Duration
	step  func(context.Context, *rand.Rand)
}

// The parent's orders. Each is answered by an op of that kind.
const (
	orderRecover = "recover"
	orderStart   = "start"
	orderStop    = "stop"
	orderClose   = "close"
)

func runApp(config string) error {
	a := &app{began: time.Now()}
	err := json.Unmarshal([]byte(config), &a.appConfig)
	if err != nil {
		return err
	}
	if a.db, err = rpc.Dial("tcp", a.Database); err != nil {
		return err
	}
	a.logger = slog.New(slog.NewTextHandler(logWriter{a}, nil))
	bare := measure()
	// A process may start in the middle of a fault.
	if err := await(func() (err error) { a.client, err = connect(a.appConfig); return err }); err != nil {
		return err
	}
	if a.pool, err = a.Books.connect(); err != nil {
		return err
	}
	life, end := context.WithCancel(context.Background())
	defer end()
	a.life = life
	for _, open := range []func(*app) error{openBloom, openHotkey, openCache, openTags, openOutbox, openLock, openStock, openCart, openLimiter, openRoom} {
		if err := open(a); err != nil {
			return err
		}
	}
	a.jobs.Go(a.watchStalls)
	if err := a.probe(); err != nil {
		return err
	}
	idle := usualUsage()

	stop := a.startWorkers()
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		answer := a.call(op{Kind: orders.Text()})
		switch answer.Kind {
		case orderRecover:
			err = a.probe()
		case orderStart:
			stop, err = a.startWorkers(), nil
		case orderStop:
			stop()
			err = nil
		case orderClose:
			a.awaitUsage(atRest, idle)
			end()
			a.jobs.Wait()
			err = a.close()
			a.awaitUsage(closed, bare)
		}
		a.end(answer, outcome(err, nil))
	}
	return nil
}

// connect makes a client as shopcache.Connect does, whose connections go through the links if there are any.
func connect(c appConfig) (rueidis.Client, error) {
	url := strings.Join(c.Entries, ",")
	if c.Sentinel {
		url += "?master_set=" + redistest.SentinelGroup
	}
	option, err := address.Parse(url)
	if err != nil {
		return nil, err
	}
	// The client's own connections are few, and idle ones go, so that memory can be compared.
	option.BlockingPoolCleanup, option.PipelineMultiplex = time.Second, -1
	if c.Links != nil {
		option.DialCtxFn = func(ctx context.Context, addr string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
			if c.Links[addr] == "" {
				return nil, fmt.Errorf("%s is not a node of this deployment", addr)
			}
			return dialer.DialContext(ctx, "tcp", c.Links[addr])
		}
	}
	return rueidis.NewClient(option)
}

func (a *app) work(copies int, pause time.Duration, step func(context.Context, *rand.Rand)) {
	for range copies {
		a.workers = append(a.workers, worker{pause, step})
	}
}

// every runs a job at intervals for as long as the packages are open.
func (a *app) every(interval time.Duration, job func()) {
	a.jobs.Go(func() {
		for wait.For(a.life, interval) {
			job()
		}
	})
}

func (a *app) startWorkers() (stop func()) {
	working, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	for i, w := range a.workers {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(a.Seed, uint64(a.Proc<<16|i)))
			for wait.For(working, w.pause) {
				ctx, cancel := context.WithTimeout(context.Background(), patience)
				w.step(ctx, random)
				cancel()
			}
		})
	}
	return func() { cancel(); workers.Wait() }
}

// probe waits until every package works.
func (a *app) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, probe := range a.probes {
		began := time.Now()
		if err := insist(ctx, func() error { return probe(ctx) }); err != nil {
			return fmt.Errorf("after %v of this probe: %w", time.Since(began).Round(time.Second), err)
		}
	}
	return nil
}

// insist tries until it succeeds or ctx ends, and returns the last error.
func insist(ctx context.Context, try func() error) error {
	for {
		if err := try(); err == nil || !wait.For(ctx, 50*time.Millisecond) {
			return err
		}
	}
}

func (a *app) close() error {
	err := errors.Join(shopcache.Close(a.parts...), a.pool.Close())
	a.client.Close()
	a.client, a.filter, a.hot, a.store, a.workers, a.probes, a.parts = nil, nil, nil, nil, nil, nil, nil // so that they can be collected
	return err
}
