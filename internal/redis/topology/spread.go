package topology

import "strconv"

// Spread returns n hash tags, without braces, whose slots lie at equal steps
// over all slots. Primaries with equal ranges get equal shares of them. The
// result depends on n alone, and stored data relies on that.
func Spread(n int) []string {
	wanted := make(map[uint16]int, n)
	for i := range n {
		wanted[uint16((2*i+1)*slotCount/(2*n))] = i
	}
	tags := make([]string, n)
	for candidate := 0; len(wanted) > 0; candidate++ {
		tag := strconv.Itoa(candidate)
		if i, ok := wanted[Slot(tag)]; ok {
			tags[i] = tag
			delete(wanted, Slot(tag))
		}
	}
	return tags
}
