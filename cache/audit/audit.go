package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/rueidis"
	"golang.org/x/time/rate"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

const lookEvery = 100 * time.Millisecond

// auditor is the state of one Run.
type auditor struct {
	cfg     Config
	client  rueidis.Client
	limiter *rate.Limiter
	nodes   []*node

	report      Report
	findings    findings
	prefixes    prefixes
	stores      stores
	books       map[string]books   // by store; nil unless the ledger's tables were read
	hasOutbox   bool               // the Database has an outbox's table
	outboxes    []string           // the names that have undelivered rows in it
	debtors     map[string]*debtor // by key
	lines       []Backlog          // the longest of the waiting rooms
	risks       map[Kind]bool      // of the findings that stand in the way of a sale
	settings    map[Kind]string    // the changes that stock needs
	expiries    [len(expirySpans)]int64
	hot         hotKeys
	repairs     map[string]*Repair // by action
	samples     int                // kept by all timelines
	done, total int64              // for Progress
}

// Run inspects every primary of the client's server, Sentinel group or Cluster, and
// makes the repairs that cfg asks for. A check that a server refuses is listed in
// NotChecked, and the rest go on. With ErrUnavailable the Report has what was seen,
// and the repairs that were confirmed.
func Run(ctx context.Context, client rueidis.Client, cfg Config) (Report, error) {
	if client == nil {
		return Report{}, errs.Wrap(ErrInvalid, settings.ErrNoClient)
	}
	if err := cfg.complete(); err != nil {
		return Report{}, errs.Wrap(ErrInvalid, err)
	}
	a := &auditor{
		cfg: cfg, client: client, report: Report{Started: time.Now()}, repairs: askedRepairs(cfg),
		stores: stores{byName: map[string]*store{}}, risks: map[Kind]bool{}, settings: map[Kind]string{},
		debtors: map[string]*debtor{},
		limiter: rate.NewLimiter(rate.Limit(cfg.KeysPerSecond), min(max(cfg.KeysPerSecond/10, 1), maxPage)),
	}
	err := a.inspect(ctx)
	if errors.Is(err, ErrInvalid) {
		return Report{}, err
	}
	return a.finish(err == nil), errs.Wrap(ErrUnavailable, err)
}

func (a *auditor) inspect(ctx context.Context) error {
	layout, err := a.findPrimaries(ctx)
	if err != nil {
		return err
	}
	// The servers' figures and the sample come first, so that the scan is not in them.
	a.onEach(ctx, a.readServer)
	if slices.ContainsFunc(a.nodes, (*node).isSentinel) {
		return errs.Wrapf(ErrInvalid, "the server is a Sentinel; give the client the name of its master set")
	}
	a.onEach(ctx, a.readSlowLog)
	a.onEach(ctx, a.tryWait)
	if a.cfg.Database != nil {
		a.readDatabase(ctx)
	}
	a.sample(ctx)
	a.onEach(ctx, a.scan)
	a.checkLayout(ctx, layout)
	a.judgeExpiries(ctx)
	a.watchConsumers(ctx)
	a.watchDebts(ctx)
	if a.cfg.AppUser != "" {
		a.onEach(ctx, a.judgeRights)
	}
	if a.cfg.Shed {
		a.onEach(ctx, a.shed)
	}
	a.onEach(ctx, a.measureRelief)
	a.judgeServers()
	a.judgeStores()
	a.judgeBooks()
	a.plan()

	if err := ctx.Err(); err != nil {
		return err
	}
	var failures []error
	for _, n := range a.nodes {
		if n.failure != nil {
			failures = append(failures, fmt.Errorf("%s: %w", n.Addr, n.failure))
		}
	}
	if failures == nil && !slices.ContainsFunc(a.nodes, func(n *node) bool { return n.scanned || n.info != nil }) {
		return errors.New("the server refuses both INFO and SCAN")
	}
	return errors.Join(failures...)
}

// onEach runs a step on the primaries that have not failed yet.
func (a *auditor) onEach(ctx context.Context, step func(context.Context, *node) error) {
	for _, n := range a.nodes {
		if n.failure == nil {
			n.failure = step(ctx, n)
		}
	}
}

// watch looks at the primaries again and again, until none has anything left to wait for.
// The last look begins after the span has passed.
func (a *auditor) watch(ctx context.Context, span time.Duration, look func(n *node, first, last bool) (waiting bool, err error)) {
	for first, until := true, time.Now().Add(span); ; first = false {
		last, again := time.Now().After(until), false
		a.onEach(ctx, func(_ context.Context, n *node) error {
			waiting, err := look(n, first, last)
			again = again || waiting
			return err
		})
		if last || !again || !service.Sleep(ctx, lookEvery) {
			return
		}
	}
}

// skip lists a check as left out, once for each node.
func (a *auditor) skip(check, addr, reason string) {
	if !slices.ContainsFunc(a.report.NotChecked, func(s Skipped) bool { return s.Check == check && s.Node == addr }) {
		a.report.NotChecked = append(a.report.NotChecked, Skipped{check, addr, oneLine(reason)})
	}
}

func (a *auditor) finish(whole bool) Report {
	a.report.Nodes = []Node{}
	for _, n := range a.nodes {
		if n.failure != nil {
			a.skip("the rest of this primary", n.Addr, n.failure.Error())
		}
		a.report.Nodes = append(a.report.Nodes, n.Node)
	}
	for _, action := range []string{actionSetTTL, actionDrop, actionShed} {
		if repair := a.repairs[action]; repair != nil {
			a.report.Repairs = append(a.report.Repairs, *repair)
		}
	}
	for i, span := range expirySpans {
		a.report.Expiries = append(a.report.Expiries, Expiry{int64(span.Seconds()), a.expiries[i]})
	}
	a.report.Findings, a.report.Unlisted = a.findings.list()
	a.report.Backlogs = append(a.report.Backlogs, a.lines...)
	a.report.Prefixes = a.prefixes.list()
	a.report.HotKeys = slices.Concat(a.hot.sampled, a.hot.ranked)
	a.report.Sale = a.verdict(whole)
	return a.report
}
