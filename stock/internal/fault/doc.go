// Package fault holds the errors of package stock, and decides which one a failure is.
//
// The question is always whether the call took anything. [Classify] answers it for one
// command. A call of several steps corrects that answer with [TookNothing] or [HalfDone].
package fault
