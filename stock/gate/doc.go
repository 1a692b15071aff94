// Package gate is the door of a sale. It keeps the crowd away from the stock, and never
// decides what is sold.
//
// A Limiter gives each caller one budget of calls across all instances, and keeps a
// blocklist. A Room admits visitors in order of arrival, as many as there are units.
// Each has middleware for net/http.
package gate
