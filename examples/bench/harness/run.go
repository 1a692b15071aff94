package harness

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/redis/rueidis"
)

// Config says where and for how long rows run.
type Config struct {
	Addr     string         // a Redis server that may be flushed
	Admin    rueidis.Client // connected to Addr; for flushing and checking, not for measured work
	Rounds   int
	TurnTime time.Duration // how long [Turn.Drive] measures
	Timeout  time.Duration // for all the turns of one row; zero means none
	Share    time.Duration // a row that has taken this long begins no further round; zero means no limit
	Shrink   int           // divides every [Turn.Size]; zero means full size
	Profile  *Profile      // collects the first side's measured work; optional
}

// A Result holds every turn of a row.
type Result struct {
	Row   Row
	Turns [][]Figures // by side, then by round
}

// ErrStuck means that a row was told to stop and did not. Its goroutines may
// disturb later rows.
var ErrStuck = errors.New("its calls do not return")

// Run gives each side of the row one turn per round. Each round starts one side
// further on, so that none always goes first. It stops at the first error.
//
// Past the timeout the turn's context ends. If the row is still running a fifth
// of the timeout later, Run leaves it behind and returns [ErrStuck].
func Run(ctx context.Context, cfg Config, row Row) (Result, error) {
	if cfg.Timeout == 0 {
		return runRounds(ctx, cfg, row)
	}
	late := fmt.Errorf("%s: not done after %v", row.Name, cfg.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, cfg.Timeout, late)
	defer cancel()

	var result Result
	ended := make(chan error, 1)
	go func() {
		var err error
		result, err = runRounds(ctx, cfg, row)
		ended <- err
	}()
	select {
	case err := <-ended:
		if err != nil && errors.Is(context.Cause(ctx), late) {
			err = late
		}
		return result, err
	case <-time.After(cfg.Timeout + cfg.Timeout/5):
		return Result{}, fmt.Errorf("%w, and %w", late, ErrStuck)
	}
}

func runRounds(ctx context.Context, cfg Config, row Row) (Result, error) {
	for metric := range row.Limits {
		if !slices.Contains(row.metrics(), metric) {
			return Result{}, fmt.Errorf("%s: has a limit on %s but does not report it", row.Name, metric)
		}
	}
	rounds := cfg.Rounds
	if row.MaxRounds > 0 {
		rounds = min(rounds, row.MaxRounds)
	}
	result := Result{Row: row, Turns: make([][]Figures, len(row.Sides))}
	began := time.Now()
	for round := range rounds {
		if round > 0 && cfg.Share > 0 && time.Since(began) >= cfg.Share {
			break
		}
		for _, side := range rotation(len(row.Sides), round) {
			figures, err := runTurn(ctx, cfg, row, side)
			if err != nil {
				return Result{}, fmt.Errorf("%s: %s: %w", row.Name, row.Sides[side].Name, err)
			}
			result.Turns[side] = append(result.Turns[side], figures)
		}
	}
	return result, nil
}

// rotation lists the sides in the order of their turns in a round.
func rotation(sides, round int) []int {
	order := make([]int, sides)
	for i := range order {
		order[i] = (round + i) % sides
	}
	return order
}

func runTurn(ctx context.Context, cfg Config, row Row, side int) (figures Figures, err error) {
	if side != 0 {
		cfg.Profile = nil
	}
	turn := &Turn{ctx: ctx, cfg: cfg}
	if err := turn.FlushRedis(); err != nil {
		return nil, err
	}
	runtime.GC()

	defer func() { err = errors.Join(err, turn.close()) }()
	figures, err = row.Sides[side].Run(turn)
	if err != nil {
		return nil, err
	}
	for _, metric := range row.metrics() {
		if value, ok := figures[metric]; !ok || math.IsNaN(value) || math.IsInf(value, 0) {
			return nil, fmt.Errorf("no figure for %s", metric)
		}
	}
	if row.dividesBy(side) && figures[row.Metric] == 0 {
		return nil, fmt.Errorf("0 %s gives no ratio", row.Metric)
	}
	return figures, nil
}
