package stock

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

// Adjust adds units to a SKU or takes them off sale, once for each ID within
// Retention. Taking more than is available is ErrInsufficient, and another Delta
// under a known ID is ErrConflict.
func (s *Store) Adjust(ctx context.Context, adjustment Adjustment) error {
	adjustment.SKU = strings.Clone(adjustment.SKU) // shortages and refusals keep it
	id, delta := adjustment.ID, adjustment.Delta
	if err := checkName("the adjustment's ID", id); err != nil {
		return err
	}
	if delta == 0 || delta > maxUnits || delta < -maxUnits {
		return invalid("Delta is %d; it must be between -10^12 and 10^12, and not 0", delta)
	}
	sku, at, err := s.enterFor(ctx, adjustment.SKU)
	if err != nil {
		return err
	}
	defer s.svc.Leave()

	origin := at.shardFor(sku)
	wanted := []Line{{adjustment.SKU, -delta}}
	g := gathering{store: s, home: origin, began: time.Now()}
	g.recall(wanted)
	for notes := []note(nil); ; {
		args := []string{escape(id), digits(delta), millis(s.cfg.Retention), digits(int64(maxStocked))}
		for _, n := range notes {
			args = append(args, n.text)
		}
		a, err := origin.writes.ask(ctx, origin.skuCall(adjustScript, sku, origin.keys.adjustment(sku, escape(id)), args...))
		if delta > 0 {
			s.shortages.restocked(adjustment.SKU)
			s.placing.changed("")
		}
		switch a.word {
		case answerDone:
			if delta > 0 {
				origin.spread(ctx, sku, a.share.definition, delta)
			}
			return nil
		case answerRepeat:
			return nil
		case answerConflict:
			return fmt.Errorf("%w: the adjustment's ID was used for another Delta", ErrConflict)
		case answerMissing:
			return unknownSKU(sku)
		case answerOverflow:
			return invalid("SKU %q would have more than 10^15 units in all", adjustment.SKU)
		case answerShort:
			if notes, err = g.gather(ctx, []Line{{adjustment.SKU, max(a.share.available, 0)}}, wanted); err != nil {
				return err
			}
		default:
			return cmp.Or(err, unexpected(a.word))
		}
	}
}
