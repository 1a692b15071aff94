// Package deployment tests all six packages together against what
// docs/operations.md says of them: their metrics, and the least ACL.
package deployment
