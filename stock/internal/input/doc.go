// Package input checks callers' arguments against the limits that package stock states.
// Each refusal is ErrInvalid, and names the cause.
package input
