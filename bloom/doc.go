// Package bloom tells from memory that a key does not exist, so that unknown IDs
// reach neither Redis nor the database. Instances share one filter through Redis.
//
// It never says "absent" for a key that the latest [Filter.Rebuild] yielded, or
// that was added since that Rebuild began. Whenever it cannot be sure, it says
// "maybe". The application calls [Filter.Add] after the commit that creates a
// row; a cache.Loader with the filter in its Config does that by itself.
package bloom
