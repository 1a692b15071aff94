// Package guides holds, as tests, the code of docs/testing.md and docs/migrating.md.
package guides
