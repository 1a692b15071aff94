// Package line is the queue behind gate.Room.
//
// Redis holds the line, in one slot, and one script makes every change to it: a step.
// A step that may admit someone carries a fresh reading of the stock. Every instance
// makes steps, for its own visitors and on a timer, so there is no leader to lose.
//
// A place is a lease that lasts for several asks. Each step publishes what it has changed,
// and each instance folds that news into a mirror. An ask is answered from the mirror only
// if the lease, as Redis has it, outlasts the next ask. So nothing depends on the instance
// that answered, and a visitor costs one renewal for each lease, whichever instances they ask.
package line
