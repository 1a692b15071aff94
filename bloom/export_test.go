package bloom

// MaxPending is the number of undelivered keys past which the stored filter is given up.
const MaxPending = maxPending
