// Package guides holds, as tests, the code of the README, docs/testing.md and docs/migrating.md.
package guides
