package main

import "github.com/redis/rueidis"

const slotCount = 16384

// slotRange is a run of Cluster slots, with both ends.
type slotRange struct{ First, Last uint16 }

func slotOf(key string) uint16 {
	command := rueidis.Completed{}.SetSlot(key)
	return command.Slot()
}

// spreadSlots returns the slots of n shards as the stored format places them: each
// in the middle of its nth of the ring.
func spreadSlots(n int) []uint16 {
	slots := make([]uint16, n)
	for i := range slots {
		slots[i] = uint16((2*i + 1) * slotCount / (2 * n))
	}
	return slots
}
