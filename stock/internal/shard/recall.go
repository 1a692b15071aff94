package shard

import "context"

// Recall brings an order's undelivered events into this instance's tail. It comes before
// any answer that rests on an earlier call's write.
//
// The reply to that write may have been lost, and then no instance remembers it. If Redis
// forgot it too, a buyer who was told yes by a replay would have no order after the restore.
// The events keep their IDs, so one that two instances hand back still counts once.
//
// Recall returns false if the order has gone since it was read. The call then starts again.
func (sh *Shard) Recall(ctx context.Context, key string) (known bool, err error) {
	if !sh.Set.Journal {
		return true, nil
	}
	return Await(ctx, sh.recalls.Add(key, 1))
}

// runRecalls reads only the letters of the reply. [Set.Trace] takes the events.
func (sh *Shard) runRecalls(ctx context.Context, keys []string) ([]bool, error) {
	script := sh.Script(recallScript, append([]string{sh.Keys.State, sh.Keys.Journal}, keys...))
	reply, err := sh.Send(ctx, script)[0].ToMessage()
	if err != nil {
		return nil, err
	}
	letters := Text(items(reply, 1)[0])
	if len(letters) != len(keys) {
		return nil, Unexpected(letters)
	}
	known := make([]bool, len(keys))
	for i := range known {
		known[i] = letters[i] == 'k'
	}
	return known, nil
}
