package cart

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/shopcache/shopcache/internal/errs"
)

// MergeMode says what becomes of a line that both carts have.
type MergeMode string

const (
	// MergeAdd adds the two quantities.
	MergeAdd MergeMode = "add"
	// MergeMax takes the larger one.
	MergeMax MergeMode = "max"
)

// maxEarlierMerges bounds the merges of other calls that one call finishes.
const maxEarlierMerges = 100

// Merged is the result of a Merge.
type Merged struct {
	Cart Cart // the user's
	// Cut has the guest's lines that did not fit the limits, each with the quantity left out.
	// It comes with the call that applies the merge, even beside an error; a repeat may not have it.
	Cut []Line
}

// Merge moves a guest's lines into a user's cart. Where both have a line, the
// user's keeps its attributes and selection. What does not fit the limits is cut
// and reported.
//
// After any error, or a crash, call it again: the lines may be in neither cart
// until then, and they count once. Lines added to the guest's cart meanwhile stay
// there for the next Merge.
func (s *Store) Merge(ctx context.Context, guest, user string, mode MergeMode) (_ Merged, err error) {
	if err := cmp.Or(checkName("the guest", guest), checkName("the user", user)); err != nil {
		return Merged{}, err
	}
	if guest == user {
		return Merged{}, errs.Wrapf(ErrInvalid, "the guest and the user are the same owner")
	}
	if mode != MergeAdd && mode != MergeMax {
		return Merged{}, errs.Wrapf(ErrInvalid, "the mode %q is neither MergeAdd nor MergeMax", mode)
	}
	from, err := s.enter(guest)
	if err != nil {
		return Merged{}, err
	}
	defer s.leave(ctx, &err)

	// A cart that cannot be read stops the merge before any line has left.
	if _, err := s.get(ctx, from); err != nil {
		return Merged{}, err
	}
	to := s.keys.address(user)
	var result Merged
	if result.Cart, err = s.get(ctx, to); err != nil {
		return Merged{}, err
	}

	// The two carts can be on different servers, so no one script can move the lines. The
	// first step sets them aside in the guest's cart, as a pending merge with an ID. The
	// second adds them to the user's cart, which remembers the ID and so takes them once.
	// The third drops the pending merge. A call that finds another's pending merge, left by
	// a crash or a rival, finishes that one first and then tries its own again.
	id, unanswered := newID(), false
	for earlier := range maxEarlierMerges {
		taken, err := s.run(ctx, mergeTakeScript, from, id, to.name+" "+string(mode))
		if err != nil && earlier > 0 {
			return result, errs.Relabel(err, ErrOutcomeUnknown)
		}
		if err != nil {
			return Merged{}, err
		}
		unanswered = unanswered || taken.doubt != nil
		if unanswered && taken.more == "" {
			if err := s.remember(ctx, from, id); err != nil {
				return result, err
			}
			unanswered = false
			continue // that attempt may have arrived just before
		}
		if taken.more == "" {
			result.Cart, err = s.recall(ctx, to, taken.text) // a rival or an earlier call may have done it all
			if earlier > 0 {
				err = errs.Relabel(err, ErrOutcomeUnknown)
			}
			return result, err
		}
		if err := s.finishMerge(ctx, from, to, taken.more, &result); err != nil {
			return result, errs.Relabel(err, ErrOutcomeUnknown)
		}
		if strings.HasPrefix(taken.more, id) {
			return result, nil
		}
	}
	return result, errs.Wrapf(ErrOutcomeUnknown, "other calls kept merging this guest's cart")
}

// recall reads the user's cart for a merge that found the guest's empty. If Redis forgot
// the merge, this instance would hand back the empty cart, so it must have the other too.
// A guest with no cart at all leaves nothing to hand back.
func (s *Store) recall(ctx context.Context, at address, guestCart string) (Cart, error) {
	if guestCart == "" {
		return s.get(ctx, at)
	}
	r, err := s.run(ctx, recallScript, at)
	if err != nil {
		return Cart{}, errs.Relabel(err, ErrUnavailable)
	}
	return s.cartFrom(r.text)
}

// remember stores the ID of a merge that found nothing to take, so that an attempt
// which got no answer cannot arrive later and take what has been added since.
func (s *Store) remember(ctx context.Context, at address, id string) error {
	_, err := s.run(ctx, updateScript, at, s.maxQuantity, s.maxLines, id, keepLasting, "")
	return errs.Relabel(err, ErrOutcomeUnknown)
}

// finishMerge applies a pending merge to the user whom it names, and drops it. If
// that user is the caller's, it adds the outcome to result.
func (s *Store) finishMerge(ctx context.Context, from, to address, pending string, result *Merged) error {
	header, _, _ := strings.Cut(pending, "\n")
	words, lines := strings.Split(header, " "), pending[len(header):]
	if _, ok := parseLines(lines); !ok || len(words) != 3 {
		return s.unreadable()
	}
	id, mode := words[0], words[2]
	user, err := url.QueryUnescape(words[1])
	if err != nil {
		return s.unreadable()
	}

	target := s.keys.address(user)
	applied, err := s.run(ctx, mergeApplyScript, target, s.maxQuantity, s.maxLines, id, mode, lines)
	if err != nil {
		return err
	}
	if target == to {
		cut, _ := parseLines(applied.more)
		result.Cut = append(result.Cut, cut...)
		if result.Cart, err = s.cartFrom(applied.text); err != nil {
			return err
		}
	}
	if _, err := s.run(ctx, mergeDropScript, from, id); err != nil {
		return err
	}
	s.counters.merges.Add(1)
	return nil
}
