// Package guides holds, as tests, the code of the README and of the guides that need more than the library.
package guides
