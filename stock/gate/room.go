package gate

import (
	"context"
	"errors"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate/internal/line"
	"github.com/shopcache/shopcache/stock/internal/inside"
)

// Room is a waiting room for one SKU. It admits visitors in order of arrival, and only
// while fewer are inside than there are units to order, back-orders included. It is safe
// for concurrent use, in any number of processes.
//
// A Room never decides what is sold. If Redis loses the line, visitors join it anew as
// they ask, and the stock is still exact.
type Room struct {
	svc    *service.Service
	line   *line.Line
	counts roomCounts
}

// Ticket tells a visitor where they stand.
type Ticket struct {
	Admitted bool
	// Ahead is how many visitors wait before this one. It can be a tenth too high. Before
	// the opening it counts all the others, since the order is not told until then.
	Ahead int64
	// RetryAfter is when a waiting visitor should ask again: in 1 to 15 whole seconds.
	RetryAfter time.Duration
	// Until is when an admission ends, by Redis's clock.
	Until time.Time
}

// NewRoom checks the config and returns a Room. It does not wait for Redis.
func NewRoom(client rueidis.Client, cfg RoomConfig) (*Room, error) {
	if client == nil {
		return nil, errs.Wrap(ErrInvalid, settings.ErrNoClient)
	}
	if err := cfg.complete(); err != nil {
		return nil, errs.Wrap(ErrInvalid, err)
	}
	finder := inside.Of(cfg.Store).Finder
	read := func(ctx context.Context) (line.Supply, error) {
		supply, err := line.ReadSupply(ctx, finder, cfg.SKU)
		if !cfg.Opens.IsZero() {
			supply.Opens = cfg.Opens
		}
		return supply, err
	}

	r := &Room{svc: service.New()}
	r.line = line.New(r.svc, client, line.Config{
		Name: cfg.Name, SKU: cfg.SKU, Timing: line.Timing{Stay: cfg.Stay, Patience: cfg.Patience},
		Multiple: cfg.Multiple, MaxWaiting: int64(cfg.MaxWaiting), Read: read, Timeout: cfg.RedisTimeout, Logger: cfg.Logger,
	})
	source := metrics.Source[RoomStats]{Package: "room", Name: cfg.Name, Stats: r.Stats, Describe: RoomStats.describe}
	source.Histograms = r.line.Histograms()
	if err := metrics.Register(r.svc, cfg.MeterProvider, source); err != nil {
		return nil, errors.Join(errs.Wrap(ErrInvalid, err), r.Close())
	}
	return r, nil
}

// Enter puts a visitor in line, or tells of the place that they have, on whichever
// instance they got it. It does not wait for their turn: they ask again after the
// ticket's RetryAfter. A visitor's name has 1 to 1,024 bytes of any kind.
//
// When no unit is available or held, a visitor who is not admitted gets ErrSoldOut, and
// is out of the line. After the SKU's sale has closed, the same goes for stock.ErrNotOnSale.
// A newcomer to a full line gets ErrFull. A SKU that does not exist is stock.ErrUnknownSKU,
// and also ErrUnavailable. After ErrUnavailable or ErrOutcomeUnknown, ask again.
func (r *Room) Enter(ctx context.Context, visitor string) (Ticket, error) {
	if err := r.begin(visitor); err != nil {
		return Ticket{}, err
	}
	defer r.svc.Leave()

	a, err := r.line.Ask(ctx, visitor)
	if err != nil {
		r.counts.failed.Inc()
		return Ticket{}, writeFailure(err)
	}
	r.counts.answers[a.Outcome].Inc()
	switch a.Outcome {
	case line.Full:
		return Ticket{}, &RefusalError{Reason: ErrFull, RetryAfter: a.Pause}
	case line.SoldOut:
		return Ticket{}, &RefusalError{Reason: ErrSoldOut}
	case line.SaleClosed:
		return Ticket{}, &RefusalError{Reason: stock.ErrNotOnSale}
	default:
		return Ticket{Admitted: a.Outcome == line.Admitted, Ahead: a.Ahead, RetryAfter: a.Pause, Until: a.Until}, nil
	}
}

// Leave frees a visitor's place, inside or in line. For one who has none it does nothing.
//
// Call it as soon as Reserve or Deduct has returned. Until then a buyer counts twice, as
// a place taken and as a unit gone, and the room admits fewer than it could.
func (r *Room) Leave(ctx context.Context, visitor string) error {
	if err := r.begin(visitor); err != nil {
		return err
	}
	defer r.svc.Leave()
	return writeFailure(r.line.Leave(ctx, visitor))
}

// Verify returns nil if Enter has admitted the visitor, on any instance, and neither Leave
// nor Stay has ended that. Otherwise it returns ErrNotAdmitted, and puts nobody in line.
// It always asks Redis.
func (r *Room) Verify(ctx context.Context, visitor string) error {
	if err := r.begin(visitor); err != nil {
		return err
	}
	defer r.svc.Leave()

	admitted, err := r.line.Admits(ctx, visitor)
	if err == nil && !admitted {
		return &RefusalError{Reason: ErrNotAdmitted}
	}
	return errs.Wrap(ErrUnavailable, err)
}

// begin admits a call, which must then leave the service.
func (r *Room) begin(visitor string) error {
	if err := checkCaller("visitor", visitor); err != nil {
		return err
	}
	if !r.svc.Enter() {
		return ErrClosed
	}
	return nil
}

// Close lets running calls finish, within five seconds in all, and stops the Room's
// goroutines. Visitors keep their places, and the client and the Store stay open. Later
// calls return ErrClosed, and a second Close returns nil.
func (r *Room) Close() error { return r.svc.Close(service.Shutdown{}) }
