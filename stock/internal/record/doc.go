// Package record is the stored format: the keys, the lines of text in them, and the
// journal's events. It makes no Redis call. A change here must still read what earlier
// releases wrote, in Redis and in users' databases.
package record
