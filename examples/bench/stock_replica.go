package main

import (
	"errors"
	"fmt"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

const waitNote = "Each side has a primary of its own with one replica, on the same machine. By default each batch of orders " +
	"waits until the replica has it. A network between the two adds its round trip to every batch."

// replicaWaitRow measures what it costs that orders wait for the replica.
func replicaWaitRow() harness.Row {
	waiting, hasty := plainSale, plainSale
	hasty.minReplicas = -1
	row := throughputRow(fmt.Sprintf("stock: Deduct, one attached replica, %d goroutines", waiting.goroutines), []harness.Side{
		waiting.side("shopcache, journal on", openReplicatedStore, keepSelling, harness.Bound{}),
		hasty.side("the same with MinReplicas: -1", openReplicatedStore, keepSelling, harness.AtLeast(0.8)),
	})
	row.Note, row.Against = waitNote, harness.Itself
	return row
}

// openReplicatedStore returns a seller whose count of units fails unless it waited as the sale says.
func openReplicatedStore(t *harness.Turn, s sale) (seller, error) {
	primary, _, err := launchReplicated(t)
	if err != nil {
		return seller{}, err
	}
	client, err := connect(t, primary)
	if err != nil {
		return seller{}, err
	}
	err = waitUntil("the replica was online", func() (bool, error) {
		info, err := readInfo(t.Context(), client)
		return info["slave0.state"] == "online", err
	})
	if err != nil {
		return seller{}, err
	}
	shop, err := openStoreOn(t, client, s)
	if err != nil {
		return seller{}, err
	}
	sold := func() (int64, error) {
		info, err := readInfo(t.Context(), client)
		if err != nil {
			return 0, err
		}
		if waited := info.number("cmdstat_wait.calls") > 0; waited != (s.minReplicas >= 0) {
			return 0, errors.New("the orders' waiting for the replica did not follow MinReplicas")
		}
		return shop.sold()
	}
	return seller{shop.buy, sold, shop.redis}, nil
}
