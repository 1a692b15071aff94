// Package bloom tells from memory that a key does not exist, so that unknown IDs
// reach neither Redis nor the database. Instances share one filter through Redis.
//
// It never says "absent" for a key that the latest [Filter.Rebuild] yielded, or
// that was added since that Rebuild began to range over its keys. That holds at
// once on the adding instance, and on the others within milliseconds, or three
// seconds on a silent link. Whenever it cannot be sure, it says "maybe".
//
// The application calls [Filter.Add] after the commit that creates a row. A
// cache.Loader with the filter in its Config does that in Invalidate and Write.
//
// The hash is not keyed, so someone who knows the rows can work out IDs that pass. The
// filter is no access control.
package bloom
