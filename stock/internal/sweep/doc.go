// Package sweep expires holds, forgets old orders and deletes settled SKUs, in the
// background. It also notices a shard that Redis has lost, and migrates one of an older format.
package sweep
